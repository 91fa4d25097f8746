/* A simulator of a cart with a pole, steered by a policy that rollq trained on CartPole-v1.
 * docs/export.md has the commands that build and run it. */
#include <math.h>
#include <rollq_policy.h>
#include <stdio.h>

enum { kLongestEpisode = 500 };

typedef struct Cart {
  double position, speed, angle, spin;
} Cart;

static void push(Cart* cart, double force) {
  const double gravity = 9.8, mass = 1.1, pole_mass = 0.1, half_length = 0.5, tick = 0.02;
  const double sine = sin(cart->angle), cosine = cos(cart->angle);
  const double thrust = (force + pole_mass * half_length * cart->spin * cart->spin * sine) / mass;
  const double turning = (gravity * sine - cosine * thrust) /
                         (half_length * (4.0 / 3 - pole_mass * cosine * cosine / mass));
  cart->position += tick * cart->speed;
  cart->speed += tick * (thrust - pole_mass * half_length * turning * cosine / mass);
  cart->angle += tick * cart->spin;
  cart->spin += tick * turning;
}

static const char* balance(RollqPolicy* policy) {
  const RollqPolicySizes sizes = rollq_policy_sizes(policy);
  if (sizes.observation != 4 || sizes.mask != 2 || sizes.action != 1) {
    return "this is not a policy for CartPole-v1";
  }
  Cart cart = {.angle = 0.03};
  int steps = 0;
  for (; steps < kLongestEpisode && fabs(cart.position) < 2.4 && fabs(cart.angle) < 0.21; ++steps) {
    const float seen[] = {(float)cart.position, (float)cart.speed, (float)cart.angle,
                          (float)cart.spin};
    float action;
    const char* error = rollq_policy_act(policy, seen, NULL, &action);
    if (error) return error;
    push(&cart, action == 1 ? 10 : -10);
  }
  printf("the pole stood for %d steps\n", steps);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: balance POLICY.mlp\n");
    return 2;
  }
  RollqPolicy* policy;
  const char* error = rollq_policy_open(argv[1], &policy);
  if (!error) error = balance(policy);
  if (error) fprintf(stderr, "%s: %s\n", argv[1], error);
  rollq_policy_close(policy);
  return error ? 1 : 0;
}
