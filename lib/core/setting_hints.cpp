#include "lib/core/setting_hints.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>

#include "lib/core/text.h"

namespace rollq {
namespace {

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool holds_typographic_quotes(std::string_view text) {
  return holds_any(text, {"“", "”", "„", "‘", "’", "«", "»"});
}

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool spells_number(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  double number = 0;
  const char* const end = digits.data() + digits.size();
  return !digits.empty() && std::from_chars(digits.data(), end, number).ptr == end;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// For a number in a spelling that TOML lacks.
std::string hint_for_spelling(std::string_view value) {
  if (holds_any(value, {"−", "–"})) return "write the minus sign as a plain -";
  if (value.find_first_not_of("0123456789+-eE_., '") != std::string_view::npos) return {};
  if (holds_any(value, {",", " ", "'"}) || std::ranges::count(value, '.') > 1) {
    return "write decimals with a point (0.99), thousands with _ (1_000_000) and lists in brackets";
  }
  if (spells_number(value) && (value.starts_with('.') || value.starts_with("-.") ||
                               value.ends_with('.') || holds_any(value, {".e", ".E"}))) {
    return "write a digit on each side of the point, as in 0.5";
  }
  return {};
}

}  // namespace

std::string hint_for_line(std::string_view line) {
  if (holds_any(without_blanks(line), {"\r"})) return "save the file with LF or CRLF line endings";
  line = without_blanks(line.substr(0, line.find('#')));
  if (line.starts_with("```")) return "remove the ``` lines that came with the copied text";
  if (holds_typographic_quotes(line)) return "replace the typographic quotes with plain \" quotes";
  if (holds_any(line, {"\u00a0", "\u202f", "\u200b", "\ufeff"})) {
    return "the line holds an invisible character, such as a no-break space: type it again";
  }
  if (holds_any(line, {"\\"})) {
    return "write paths with / in place of \\, and put other text that has a \\ in 'single quotes'";
  }
  if (line.starts_with(';') || line.starts_with("//")) return "start a comment with #";
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) {
    return holds_any(line, {":"}) ? "write key = value, with = in place of :" : "";
  }
  const std::string_view value = without_blanks(line.substr(equals + 1));
  if (value.empty() || value.find_first_of("\"[{") != std::string_view::npos) return {};
  if (value.starts_with('\'') || value == "true" || value == "false") return {};
  if (lower_case(value) == "none" || value == "null") {
    return R"(TOML has no empty value: leave the key out, or for the text write "none")";
  }
  std::string truth = value == "0" || value == "1" ? "" : hint_for_truth(value);
  if (!truth.empty()) return truth;
  if (std::string hint = hint_for_spelling(value); !hint.empty()) return hint;
  if (spells_number(value)) return {};
  return fmt::format("if this is text, put it in quotes: \"{}\"", excerpt(value));
}

std::string hint_for_number(std::string_view text) {
  if (holds_typographic_quotes(text)) return "leave out the typographic quotes";
  text = without_blanks(text);
  if (std::string hint = hint_for_spelling(text); !hint.empty()) return hint;
  return spells_number(text) ? fmt::format("write {}, without quotes", excerpt(text)) : "";
}

std::string hint_for_truth(std::string_view text) {
  if (holds_typographic_quotes(text)) return "leave out the typographic quotes";
  const std::string word = lower_case(without_blanks(text));
  if (holds(std::array{"true", "yes", "on", "1"}, word)) return "write true, without quotes";
  if (holds(std::array{"false", "no", "off", "0"}, word)) return "write false, without quotes";
  return {};
}

NameHint hint_for_name(std::string_view name) {
  constexpr NameHint kWorkers{"rollout.envs",
                              "a job has no count of workers; start them, or see --workers"};
  constexpr NameHint kBatch{"rollout.envs",
                            "a batch is rollout.envs × rollout.steps; see also train.minibatch"};
  static const std::map<std::string_view, NameHint> kHints{
      {"study", {"algorithm", "this is a study file; run it with rollq tune"}},
      {"num_workers", kWorkers},
      {"num_env_runners", kWorkers},
      {"num_rollout_workers", kWorkers},
      {"workers", kWorkers},
      {"batch_size", kBatch},
      {"train_batch_size", kBatch},
      {"buffer_size", {"train.replay_rows"}},
      {"clip_param", {"train.clip"}},
      {"clip_range", {"train.clip"}},
      {"clip_range_vf", {"train.value_clip"}},
      {"ent_coef", {"train.entropy"}},
      {"entropy_coeff", {"train.entropy"}},
      {"env_config", {"env.params"}},
      {"evaluation_interval", {"evaluation.every"}},
      {"fcnet_hiddens", {"model.hidden"}},
      {"grad_clip", {"train.max_gradient_norm"}},
      {"lambda", {"train.gae_lambda"}},
      {"lambda_", {"train.gae_lambda"}},
      {"learning_rate", {"train.lr"}},
      {"log_std_init", {"model.log_std"}},
      {"max_concurrent_trials", {"study.concurrency"}},
      {"max_grad_norm", {"train.max_gradient_norm"}},
      {"minibatch_size", {"train.minibatch"}},
      {"n_epochs", {"train.epochs"}},
      {"n_trials", {"study.trials"}},
      {"num_epochs", {"train.epochs"}},
      {"num_samples", {"study.trials"}},
      {"ortho_init", {"model.initialization"}},
      {"policy_frequency", {"train.policy_delay"}},
      {"q_lr", {"train.critic_lr"}},
      {"rollout_fragment_length", {"rollout.steps"}},
      {"total_timesteps", {"stop.steps"}},
      {"vf_coef", {"train.value_loss"}},
      {"vf_loss_coeff", {"train.value_loss"}}};
  const auto found = kHints.find(name);
  return found == kHints.end() ? NameHint() : found->second;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kShown = 100;
  std::string shown = shortened(text, kShown);
  std::ranges::replace_if(shown, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return printable(shown);
}

}  // namespace rollq
