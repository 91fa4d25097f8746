#include "lib/backends/torch/replica.h"

namespace rollq::nn {
namespace {

/// The most gradients of chunks that are held at once.
constexpr std::size_t kChunksAtOnce = 32;

}  // namespace

Replica::Replica(const Network& network, const BackendChoice& choice)
    : network_(network), batch_(network.spec(), network.flat().device()) {
  if (choice.graphs && GraphedGradients::suit(network.spec())) graphed_.emplace(network_, batch_);
}

GraphedGradients* Replica::graphs_for(Chunk units, const Chunks& chunks) {
  // Several chunks are large enough to keep a GPU busy without a graph.
  return graphed_ && std::ssize(units) <= chunks.rows() ? &*graphed_ : nullptr;
}

Share Replica::differentiate(const RowLoss& loss, Chunk units, Chunks& chunks) {
  if (GraphedGradients* graphed = graphs_for(units, chunks)) {
    graphed->choose(loss, units);
    const GradientSums sums = graphed->sums();
    return {sums.gradient, {sums.statistics}, {sums.errors}};
  }
  const std::vector<Chunk> parts = chunks.split(units, batch_);
  const std::vector<Term> terms = terms_of(loss, network_.spec(), batch_);
  Share share;
  for (std::size_t first = 0; first < parts.size(); first += kChunksAtOnce) {
    std::vector<GradientSums> found(std::min(kChunksAtOnce, parts.size() - first));
    chunks.for_each(found.size(), [&](std::size_t i) {
      const Selection selection = batch_.select(parts[first + i]);
      found[i] =
          gradient_sums(loss, network_, selection.inputs, gather_terms(terms, batch_, selection));
    });
    for (const auto& [gradient, statistics, errors] : found) {
      share.gradient = share.gradient.defined() ? share.gradient.add_(gradient) : gradient;
      share.statistics.push_back(statistics);
      share.errors.push_back(errors);
    }
  }
  return share;
}

}  // namespace rollq::nn
