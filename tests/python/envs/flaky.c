/* Episodes of 5 steps. It shows its instance's number, and fails to reset for some seeds. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rollq_env.h"

typedef struct {
  const RollqInstance* instance;
  int steps, broken;
} Flaky;

static const int32_t kChoices[] = {2};
static const RollqSeat kSeat = {.observation_shape = {2}, .parts = 1, .choices = kChoices};

static const char* create(const RollqInstance* instance, void** env) {
  /* One that returns errors is made anew with the same folder. */
  if (!instance->param(instance, "returns", 0) && rmdir(instance->folder) != 0) {
    return "its scratch folder is missing, shared or not empty";
  }
  Flaky* flaky = *env = calloc(1, sizeof *flaky);
  flaky->instance = instance;
  return NULL;
}

static int32_t seats(void* env, const RollqSeat** all) {
  *all = &kSeat;
  return 1;
}

static const char* show(const Flaky* flaky, RollqTurn* turn) {
  ((float*)turn->observation)[0] = (float)flaky->instance->number;
  ((float*)turn->observation)[1] = (float)flaky->steps;
  turn->acts = 1;
  return NULL;
}

static const char* reset(void* env, uint64_t seed, RollqTurn* turn) {
  Flaky* flaky = env;
  flaky->broken |= seed % 100 < flaky->instance->param(flaky->instance, "percent", 0);
  if (flaky->broken) {
    if (flaky->instance->param(flaky->instance, "returns", 0)) return "no licence is free";
    printf("the simulator lost its licence\n");
    while (flaky->instance->param(flaky->instance, "hangs", 0)) pause();
    _exit(3);
  }
  flaky->steps = 0;
  return show(flaky, turn);
}

static const char* step(void* env, RollqTurn* turn) {
  Flaky* flaky = env;
  turn->reward = 1;
  turn->terminated = ++flaky->steps == 5;
  return show(flaky, turn);
}

const RollqEnv* rollq_env_v1(void) {
  static const RollqEnv env = {create, free, seats, reset, step};
  return &env;
}
