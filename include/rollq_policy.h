/* A trained MLP inside your own program, in C or C++. It needs only the C library:
 *
 *     rollq export runs/one --mlp policy.mlp
 *     cc -I PREFIX/include sim.c -L PREFIX/lib -lrollq_policy -lm
 *
 * A function that returns text returns NULL, or else what went wrong. One thread uses a policy at a
 * time; for more threads, open the file again. */
#ifndef ROLLQ_POLICY_H
#define ROLLQ_POLICY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct RollqPolicy RollqPolicy;

/* Elements in each array of rollq_policy_act. */
typedef struct RollqPolicySizes {
  int32_t observation;
  int32_t mask;
  int32_t action;
} RollqPolicySizes;

/* Each sets *policy, to NULL if it fails. `load` takes a file's content, and keeps a copy. */
const char* rollq_policy_open(const char* path, RollqPolicy** policy);
const char* rollq_policy_load(const void* content, size_t size, RollqPolicy** policy);

/* Takes NULL too. */
void rollq_policy_close(RollqPolicy* policy);

RollqPolicySizes rollq_policy_sizes(const RollqPolicy* policy);

/* Writes the likeliest action: a choice for each discrete part, counted from 0, and then the
 * continuous numbers, within their bounds. `observation` is unfiltered, and an image's pixels are 0
 * to 255. `mask` has a byte for each choice, 0 if it is not legal, or is NULL if all are.
 * It allocates nothing. */
const char* rollq_policy_act(RollqPolicy* policy, const float* observation, const uint8_t* mask,
                             float* action);

#ifdef __cplusplus
}
#endif

#endif
