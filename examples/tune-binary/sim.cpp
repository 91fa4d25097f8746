// A simulator that knows nothing of rollq: a gradient bandit learns which of a few arms pays best,
// and logs its mean return to TensorBoard.
//
//   SIM_PULLS=2000 ./sim --arms data/arms.txt --lr 0.1 --baseline mean --seed 1 --logdir logs
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int kIterations = 9;

template <class Number>
std::string raw(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string checksum(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82f63b78U);
  }
  return raw(std::rotr(~crc, 15) + 0xa282ead8U);
}

/// A Protocol Buffers field of under 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// `step` is under 128.
void log_scalar(std::ostream& events, const std::string& tag, int step, float value) {
  const std::string event = '\x09' + raw(static_cast<double>(std::time(nullptr))) + '\x10' +
                            static_cast<char>(step) +
                            field(5, field(1, field(1, tag) + '\x15' + raw(value)));
  const std::string length = raw<std::uint64_t>(event.size());
  events << length << checksum(length) << event << checksum(event) << std::flush;
}

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

class Bandit {
 public:
  Bandit(std::vector<double> arms, double lr, bool baseline, unsigned seed)
      : arms_(std::move(arms)),
        logits_(arms_.size()),
        lr_(lr),
        baseline_(baseline),
        random_(seed) {}

  /// Pulls an arm, learns from it, and returns what it paid.
  double pull() {
    const double top = std::ranges::max(logits_);
    std::vector<double> weights = logits_;
    for (double& weight : weights) weight = std::exp(weight - top);
    std::discrete_distribution<std::size_t> policy(weights.begin(), weights.end());
    const std::size_t chosen = policy(random_);
    const double reward = std::normal_distribution(arms_[chosen])(random_);
    mean_ += (reward - mean_) / ++pulls_;
    const double step = lr_ * (baseline_ ? reward - mean_ : reward);
    const std::vector<double> chances = policy.probabilities();
    for (std::size_t arm = 0; arm < arms_.size(); ++arm) logits_[arm] -= step * chances[arm];
    logits_[chosen] += step;
    return reward;
  }

 private:
  std::vector<double> arms_;
  std::vector<double> logits_;
  double lr_;
  bool baseline_;
  std::mt19937 random_;
  double mean_ = 0;
  double pulls_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  std::map<std::string, std::string> flags = {{"--arms", "data/arms.txt"},
                                              {"--lr", "0.1"},
                                              {"--baseline", "mean"},
                                              {"--seed", "1"},
                                              {"--logdir", "."}};
  for (int index = 1; index + 1 < argc; index += 2) flags[argv[index]] = argv[index + 1];
  std::ifstream file(flags["--arms"]);
  const std::vector<double> arms(std::istream_iterator<double>(file), {});
  std::ofstream events(flags["--logdir"] + "/events.out.tfevents.0.sim", std::ios::binary);
  if (arms.empty() || !events) {
    std::cerr << "cannot read " << flags["--arms"] << " or write in " << flags["--logdir"] << "\n";
    return 1;
  }
  const int pulls = std::stoi(variable("SIM_PULLS", "100"));
  std::cout << pulls << " pulls an iteration on GPU '" << variable("CUDA_VISIBLE_DEVICES", "")
            << "'\n";

  Bandit bandit(arms, std::stod(flags["--lr"]), flags["--baseline"] == "mean",
                static_cast<unsigned>(std::stoull(flags["--seed"])));
  for (int iteration = 1; iteration <= kIterations; ++iteration) {
    double total = 0;
    for (int pull = 0; pull < pulls; ++pull) total += bandit.pull();
    log_scalar(events, "ret_mean", iteration, static_cast<float>(total / pulls));
  }
}
