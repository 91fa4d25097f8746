#include "lib/algorithms/algorithm.h"

#include "lib/core/error.h"

namespace rollq {

std::unique_ptr<Algorithm> make_algorithm(const JobSettings& settings, const Seat& seat,
                                          const BackendChoice& backend) {
  switch (settings.algorithm) {
    case AlgorithmKind::ppo:
      return make_ppo(settings, seat, backend);
    case AlgorithmKind::pg:
      return make_pg(settings, seat, backend);
    case AlgorithmKind::impala:
      return make_impala(settings, seat, backend);
    case AlgorithmKind::a3c:
      return make_a3c(settings, seat, backend);
    case AlgorithmKind::dqn:
      return (is_offline(settings) ? make_offline_dqn : make_dqn)(settings, seat, backend);
    case AlgorithmKind::sac:
      return make_sac(settings, seat, backend);
    case AlgorithmKind::bc:
      return make_bc(settings, seat, backend);
    case AlgorithmKind::cql:
      return make_cql(settings, seat, backend);
  }
  throw InputError("this build lacks the job's algorithm");
}

}  // namespace rollq
