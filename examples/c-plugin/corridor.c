/* A corridor with a door at one end. A sign at the start says which. */
#include <stdlib.h>
#include <string.h>

#include "rollq_env.h"

typedef struct {
  int place, door, steps;
} State;

typedef struct {
  const RollqInstance* instance;
  int length;
  State state;
} Corridor;

static const int32_t kLeftOrRight[] = {2};
static const RollqSeat kWalker = {
    .agent = "walker", .observation_shape = {2}, .parts = 1, .choices = kLeftOrRight};

static const char* create(const RollqInstance* instance, void** env) {
  const int length = (int)instance->param(instance, "length", 5);
  if (length < 1) return "env.params.length must be 1 or more";
  Corridor* corridor = calloc(1, sizeof *corridor);
  if (corridor == NULL) return "out of memory";
  corridor->instance = instance;
  corridor->length = length;
  *env = corridor;
  return NULL;
}

static int32_t seats(void* env, const RollqSeat** all) {
  (void)env;
  *all = &kWalker;
  return 1;
}

static void show(const Corridor* corridor, RollqTurn* turn) {
  float* observation = turn->observation;
  observation[0] = (float)corridor->state.place / (float)corridor->length;
  observation[1] = (float)corridor->state.door;
  turn->acts = !turn->terminated && !turn->truncated;
}

static const char* reset(void* env, uint64_t seed, RollqTurn* turn) {
  Corridor* corridor = env;
  corridor->state = (State){.door = seed % 2 == 0 ? -1 : 1};
  show(corridor, turn);
  return NULL;
}

static const char* step(void* env, RollqTurn* turn) {
  Corridor* corridor = env;
  State* state = &corridor->state;
  state->place += turn->action[0] == 0 ? -1 : 1;
  turn->terminated = abs(state->place) == corridor->length;
  turn->truncated = ++state->steps == 8 * corridor->length;
  turn->reward = state->place == state->door * corridor->length ? 1 : 0;
  corridor->instance->metric(corridor->instance, "distance", abs(state->place));
  show(corridor, turn);
  return NULL;
}

static size_t save(void* env, void* state, size_t room) {
  if (room >= sizeof(State)) memcpy(state, &((Corridor*)env)->state, sizeof(State));
  return sizeof(State);
}

static const char* load(void* env, const void* state, size_t size) {
  if (size != sizeof(State)) return "this is no state of a corridor";
  memcpy(&((Corridor*)env)->state, state, size);
  return NULL;
}

const RollqEnv* rollq_env_v1(void) {
  static const RollqEnv env = {create, free, seats, reset, step, save, load};
  return &env;
}
