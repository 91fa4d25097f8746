/* An environment for rollq as a shared library, in C or C++. This header is all that it needs:
 *
 *     cc -shared -fPIC -I PREFIX/include sim.c -o libsim.so
 *
 * The library defines rollq_env_v1. It is loaded in a process of its own, which makes several
 * instances and calls them from one thread. An episode should depend on its seed and its actions
 * alone. */
#ifndef ROLLQ_ENV_H
#define ROLLQ_ENV_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What sets one environment apart from the others of its job. It lasts as long as that one does. */
typedef struct RollqInstance {
  /* Another process may have the same one. The variable ROLLQ_HOST_INDEX tells them apart. */
  int32_t number;
  uint64_t seed;
  /* Empty at first, and removed afterwards. */
  const char* folder;
  /* env.params, as a JSON object. */
  const char* params;
  /* The number, or true or false, of that name in `params`, or `fallback` if there is none. */
  double (*param)(const struct RollqInstance* self, const char* name, double fallback);
  /* Gives the present episode a metric. */
  void (*metric)(const struct RollqInstance* self, const char* name, double value);
  /* The host's own. */
  void* host;
} RollqInstance;

/* What one agent sees and may do. */
typedef struct RollqSeat {
  const char* agent;
  /* {numbers}, or {channels, height, width}. */
  int32_t observation_shape[3];
  /* Whether an observation is bytes, and not floats. */
  int32_t image;
  /* An action is one of choices[i] for each of its parts, then a number within each bound. */
  int32_t parts;
  const int32_t* choices;
  int32_t bounds;
  const float* low;
  const float* high;
  /* Whether each observation comes with a mask. */
  int32_t masked;
} RollqSeat;

/* One agent's side of a reset or step. The last four are 0 when the call begins. */
typedef struct RollqTurn {
  /* In a step, if the agent was to act: its choices, counted from 0, and then its numbers. */
  const float* action;
  /* To be filled if it acts next, or has ended. The mask has a byte for each choice: 1 if legal. */
  void* observation;
  uint8_t* mask;
  /* Paid by this step, whoever acted. */
  float reward;
  /* It acts next. When none does, the episode is over, and each that played must have ended. */
  uint8_t acts;
  /* It has ended: by the rules, or from outside, as by a time limit. */
  uint8_t terminated;
  uint8_t truncated;
} RollqTurn;

/* A function that returns text returns NULL, or else what went wrong. */
typedef struct RollqEnv {
  /* Sets *env, which the other functions are handed. */
  const char* (*create)(const RollqInstance* instance, void** env);
  void (*destroy)(void* env);
  /* Points *seats at an array that lasts as long as `env`, and returns its length. */
  int32_t (*seats)(void* env, const RollqSeat** seats);
  /* `turns` has one item for each seat. */
  const char* (*reset)(void* env, uint64_t seed, RollqTurn* turns);
  const char* (*step)(void* env, RollqTurn* turns);
  /* For env.save_state; otherwise they may be NULL. `save` returns the size of the state, and
   * writes it if that is at most `room`. */
  size_t (*save)(void* env, void* state, size_t room);
  const char* (*load)(void* env, const void* state, size_t size);
} RollqEnv;

__attribute__((visibility("default"))) const RollqEnv* rollq_env_v1(void);

#ifdef __cplusplus
}
#endif

#endif
