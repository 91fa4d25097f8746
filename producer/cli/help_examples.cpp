#include "producer/cli/help_examples.h"

#include <fmt/format.h>

namespace rollq {
namespace {

constexpr std::pair<std::string_view, std::string_view> kHelpExamples[] = {
    {"rollq", "train job.toml"},
    {"rollq", "train --help"},
    {"train", "job.toml --out runs/one --set train.lr=3e-4"},
    {"train", "runs/one --resume --set stop.steps=1e6"},
    {"train", "job.toml --seeds 1-5 --out runs/base"},
    {"compare", "runs/base runs/new --out compare.html"},
    {"tune", "study.toml --out runs/study"},
    {"tune", "runs/study --resume"},
    {"run", "--file data --gpus 0.5 -- ./sim --logdir {dir}"},
    {"check", "job.toml"},
    {"eval", "runs/one --best --episodes 100"},
    {"estimate", "runs/one --data logs/test"},
    {"collect", "runs/one --episodes 500 --out logs.json"},
    {"export", "runs/one --onnx policy.onnx"},
    {"import", "ppo.zip --env Pendulum-v1 --vec-normalize vecnormalize.pkl --out runs/one"},
    {"act", "runs/one"},
    {"submit", "--profile submitter.toml"},
    {"metrics", "job-0123456789"},
    {"status", "job-0123456789 --json"},
    {"logs", "--follow job-0123456789"},
    {"wait", "job-0123456789"},
    {"cancel", "job-0123456789"},
    {"fetch", "job-0123456789 --out runs/one"},
    {"clean", "job-0123456789"},
    {"workers", "--profile submitter.toml"},
    {"drain", "notebook-1"},
    {"local", "--cpus 4"},
    {"dashboard", "--profile submitter.toml"},
    {"report", "runs/one"},
    {"broker", "--dir fleet --listen 0.0.0.0:4222 --advertise head.example.org:4222"},
    {"issue", "notebook --role worker --dir fleet"},
    {"revoke", "notebook --dir fleet"},
    {"list", "--dir fleet"},
};

std::string words_to_reach(const CLI::App& app) {
  const CLI::App* parent = app.get_parent();
  return parent == nullptr ? app.get_name() : words_to_reach(*parent) + " " + app.get_name();
}

}  // namespace

void add_examples(CLI::App& app) {
  std::string footer = app.get_footer();
  footer += footer.empty() ? "Examples:" : "\n\nExamples:";
  for (const auto& [name, arguments] : kHelpExamples) {
    if (name == app.get_name())
      footer += fmt::format("\n    {} {}", words_to_reach(app), arguments);
  }
  app.footer(footer);
  for (CLI::App* command : app.get_subcommands({})) add_examples(*command);
}

}  // namespace rollq
