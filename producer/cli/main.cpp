#include "lib/broker/flags.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"
#include "lib/hosted/host_main.h"
#include "lib/study/study_file.h"
#include "producer/cli/arguments.h"
#include "producer/cli/broker_command.h"
#include "producer/cli/client.h"
#include "producer/cli/collect_command.h"
#include "producer/cli/commands.h"
#include "producer/cli/help_examples.h"
#include "producer/cli/import_command.h"
#include "producer/cli/policy_commands.h"
#include "producer/cli/run_options.h"
#include "producer/cli/script_commands.h"

namespace rollq {
namespace {

void add_run_flags(CLI::App& parser, RunOptions& run) {
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return parser.add_option(name, value, help)->allow_extra_args(false)->option_text(type);
  };
  CommandSettings& command = run.command;
  option("--class", command.resource_class, "NAME",
         "Of the worker (default: cpu, or gpu with --gpus)");
  option("--cpus", command.cpus, "N", "Cores to reserve (default: 1, or 0 with a GPU)");
  option("--gpus", command.gpus, "F", "The share of one GPU to reserve");
  option("--file", command.files, "PATH", "Send this file or folder along; may be repeated");
  option("--env", run.variables, "K=V", "Set a variable; may be repeated");
  option("--chdir", command.folder, "DIR", "Run in this folder of the worker's, and send nothing");
  option("--memory", run.memory, "SIZE", "End it if it holds more, such as 2G");
  option("--time-limit", run.time_limit, "TIME", "End an attempt after so long");
  option("--stall-limit", run.stall_limit, "TIME", "End it after so long without output or metric");
  option("--retries", command.retries, "N", "Attempts after one that fails (default: 0)")
      ->check(CLI::Range(0, 1000));
  option("--grace", run.grace, "TIME", "How long a silent worker has to come back (default: 30s)");
  option("--pattern", command.pattern, "REGEX", "Read metrics from its output, by named groups");
  option("--priority", command.priority, "N", "Higher goes first (default: 0)")
      ->check(CLI::Range(-1000, 1000));
}

RunOptions parse_run(std::vector<std::string> words) {
  RunOptions run;
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) run.command.arguments.assign(dashes + 1, words.end());
  words.erase(dashes, words.end());
  if (holds(words, "")) throw InputError("a flag's value is empty; give one, or leave it out");
  CLI::App parser;
  parser.set_help_flag();
  add_run_flags(parser, run);
  std::ranges::reverse(words);
  try {
    parser.parse(words);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  return run;
}

class CommandLine {
 public:
  CommandLine() : app_("Trains reinforcement-learning agents over one NATS server.", "rollq") {
    app_.require_subcommand(1);
    add_train();
    add_tune();
    add_run();
    add_job_commands();
    add_file_commands();
    add_collect();
    add_estimate();
    add_compare();
    add_remote("workers", "List the workers and learners", workers_command);
    add_remote("drain", "Let a worker finish its tasks and exit", drain_command)
        .add_option("WORKER", options_.target, "Its name or id")
        ->required();
    add_policy_commands();
    add_import();
    add_script_commands();
    add_watch_commands();
    add_credential_commands(add_broker());
    add_examples(app_);
  }

  int run(int argc, char** argv) {
    start_log("");
    try {
      if (!parse(argc, argv)) return 0;
      const Output output = chosen_(options_);
      print(output);
      return output.status;
    } catch (const Interrupted& error) {
      print_error(error);
      say_line(error.what());
      return kExitInterrupted;
    } catch (const std::exception& error) {
      print_error(Error(explain(error, "its input")));
      throw;
    }
  }

 private:
  using Command = std::function<Output(const Options&)>;

  /// False after --help or --version. Throws InputError.
  bool parse(int argc, char** argv) {
    const std::vector<std::string> arguments = own_arguments(argc, argv);
    // Known before the rest, so that a bad argument is reported as JSON too.
    options_.json = holds(arguments, "--json");
    std::vector<std::string> commands;
    for (const CLI::App* command : app_.get_subcommands({}))
      commands.push_back(command->get_name());
    check_arguments(arguments, commands);
    app_.failure_message([&](const CLI::App*, const CLI::Error& error) -> std::string {
      if (arguments.front() == "run" && std::ssize(arguments) + 1 == argc) {
        throw InputError(
            fmt::format("{}; name a program after --, as in: rollq run -- ./sim", error.what()));
      }
      throw InputError(fmt::format("{}; --help lists the arguments", error.what()));
    });
    // What follows `--` is the program's own, and no parser may read anything into it.
    if (arguments.front() == "run" && std::ssize(arguments) + 1 < argc) {
      run_.command.arguments.assign(argv + arguments.size() + 2, argv + argc);
      argc = static_cast<int>(arguments.size()) + 1;
    }
    return !parse_arguments(app_, argc, argv);
  }

  /// Only the first counts, so that standard output is one value even for a command that stays.
  void print(const Output& output) {
    if (std::exchange(has_printed_, true)) return;
    fmt::print("{}", options_.json ? json_text(output.data) + "\n" : output.text);
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
  }

  void print_error(const std::exception& error) const {
    if (options_.json && !has_printed_) fmt::print("{}\n", json_text({{"error", error.what()}}));
  }

  CLI::App& add(const std::string& name, const std::string& help, const Command& command,
                CLI::App* parent = nullptr) {
    CLI::App& parser = *(parent != nullptr ? parent : &app_)->add_subcommand(name, help);
    parser.add_flag("--json", options_.json, "Print one JSON value");
    // The innermost command is called back first.
    parser.callback([this, command] {
      if (!chosen_) chosen_ = command;
    });
    return parser;
  }

  CLI::App& add_remote(const std::string& name, const std::string& help, const Command& command) {
    CLI::App& parser = add(name, help, command);
    add_broker_flags(parser, options_.broker);
    parser
        .add_option("--wait-limit", options_.wait_limit,
                    "Exit with status 3 after so long without a broker or a place to run")
        ->type_name("SECONDS");
    return parser;
  }

  CLI::App& add_for_job(const std::string& name, const std::string& help, const Command& command,
                        bool needs_job = true) {
    CLI::App& parser = add_remote(name, help, command);
    parser.add_option("JOB", options_.target, "Its id or name")->required(needs_job);
    return parser;
  }

  void add_overrides(CLI::App& parser) {
    parser.add_option("--set", options_.overrides, "Replace one key of the file; may be repeated")
        ->allow_extra_args(false)
        ->type_name("KEY=VALUE");
  }

  void add_train() {
    CLI::App& parser = add_remote("train", "Train an agent", train_command);
    parser.add_option("FILE", options_.target, "The job file, or with --resume the run folder")
        ->required();
    add_overrides(parser);
    parser.add_option("--out", options_.out, "The run folder (default: runs/NAME-JOB)")
        ->type_name("DIR");
    parser.add_flag("--resume", options_.resume, "Go on from the run folder's newest checkpoint");
    parser.add_option("--seeds", options_.seeds, "Run these seeds side by side, such as 1-5")
        ->type_name("LIST");
    add_place_flags(parser);
  }

  void add_tune() {
    CLI::App& parser = add_remote("tune", "Run a study of commands or training jobs", tune_command);
    parser.add_option("FILE", options_.target, "The study file, or with --resume its folder")
        ->required();
    add_overrides(parser);
    parser.add_option("--out", options_.out, "The study's folder (default: runs/NAME-JOB)")
        ->type_name("DIR");
    parser.add_flag("--resume", options_.resume, "Go on from the folder's journal");
    add_place_flags(parser);
  }

  void add_place_flags(CLI::App& parser) {
    parser.add_flag("--detach", options_.detach, "Print the job's id and return");
    add_local_flags(parser);
  }

  void add_local_flags(CLI::App& parser) {
    parser.add_flag("--local", options_.local, "Start a private broker even if one is configured");
    parser.add_option("--workers", options_.workers, "How many workers a local run starts")
        ->check(CLI::Range(1, 1024))
        ->option_text("N");
    add_resource_flags(parser, options_.host);
  }

  void add_collect() {
    CLI::App& parser =
        add_remote("collect", "Have workers play a run's policy, and write the episodes as a log",
                   [this](const Options& options) { return collect_command(options, collect_); });
    parser.add_option("DIR", options_.target, "A run folder or a checkpoint file")->required();
    parser.add_option("--episodes", options_.episodes, "How many")
        ->required()
        ->check(CLI::Range(1, 1'000'000))
        ->option_text("N");
    parser.add_option("--out", options_.out, "A new file, or a folder for episodes.json")
        ->required()
        ->option_text("PATH");
    CLI::Option* greedy = parser.add_flag("--greedy", collect_.greedy, "Take the likeliest action");
    parser.add_option("--epsilon", collect_.epsilon, "The same, but any legal one by this chance")
        ->excludes(greedy)
        ->option_text("E");
    parser.add_flag("--best", options_.best, "The best checkpoint instead of the newest");
    add_overrides(parser);
    add_local_flags(parser);
  }

  void add_run() {
    CLI::App& parser =
        add_remote("run", "Run a program on a worker: rollq run [OPTIONS] -- PROGRAM ARGS...",
                   [this](const Options& options) { return run_command(options, run_); });
    parser.footer("In its arguments and variables, {dir} is a folder whose files come back.");
    add_run_flags(parser, run_);
    parser.add_option("--out", options_.out, "Keep its files, output and metrics here")
        ->option_text("DIR");
    parser.add_flag("--detach", options_.detach, "Print the job's id and return");
    parser.add_flag("--local", options_.local, "Start a private broker even if one is configured");
    parser.add_option("--devices", options_.host.devices, "The GPUs of a local run (default: all)")
        ->option_text("LIST");
  }

  void add_job_commands() {
    add_for_job("status", "Show all jobs, or one and why it waits", status_command, false);
    add_for_job("logs", "Show what a job has said", logs_command)
        .add_flag("-f,--follow", options_.follow, "Go on until the job ends");
    add_for_job("wait", "Show a job's progress until it ends", wait_command);
    add_for_job("cancel", "Stop a job, with a checkpoint", cancel_command);
    add_for_job("fetch", "Copy a job's results into a run folder", fetch_command)
        .add_option("--out", options_.out, "The run folder (default: runs/NAME-JOB)")
        ->type_name("DIR");
    add_for_job("clean", "Remove fetched jobs from the broker, or one ended job", clean_command,
                false);
  }

  void add_file_commands() {
    CLI::App& check = add("check", "Check a job or study file and print it with its defaults",
                          [](const Options& options) {
                            return is_study_file(options.target) ? check_study_command(options)
                                                                 : check_command(options);
                          });
    check.add_option("FILE", options_.target, "The job or study file")->required();
    check.add_option("--episodes", options_.episodes, "Of a hosted environment (default: 3)")
        ->check(CLI::Range(1, 1'000'000))
        ->option_text("N");
    add_overrides(check);

    CLI::App& eval = add("eval", "Evaluate a run on this machine", eval_command);
    eval.add_option("DIR", options_.target, "A run folder or a checkpoint file")->required();
    eval.add_option("--episodes", options_.episodes, "How many (default: evaluation.episodes)")
        ->check(CLI::Range(1, 1'000'000))
        ->option_text("N");
    eval.add_flag("--best", options_.best, "The best checkpoint instead of the newest");
    eval.add_option("--video", options_.video, "Film one episode, as .gif, .mp4 or .webm")
        ->type_name("FILE");
    add_overrides(eval);
  }

  void add_estimate() {
    CLI::App& parser = add("estimate", "Judge a run's policy on logs", estimate_command);
    parser.add_option("DIR", options_.target, "A run folder or a checkpoint file")->required();
    parser.add_option("--data", options_.data, "A file, folder or glob (default: data.test)")
        ->type_name("PATH");
    parser.add_option("--policy", options_.policy, "Which of several policies")->type_name("NAME");
    parser.add_flag("--best", options_.best, "The best checkpoint instead of the newest");
    add_overrides(parser);
  }

  void add_compare() {
    CLI::App& parser =
        add("compare", "Compare groups of runs, with intervals over their seeds",
            [this](const Options& options) { return compare_command(options, compare_); });
    parser.add_option("DIR", compare_.folders, "Run folders, or folders that hold some")
        ->required();
    parser.add_option("--out", options_.out, "Also write a page with their curves")
        ->type_name("FILE");
    parser.add_option("--metric", compare_.metric, "What scores a run (default: its return)")
        ->type_name("NAME");
    parser.add_option("--steps", compare_.steps, "Score each run there, and not at its end")
        ->check(CLI::Range(1.0, 1e15))
        ->option_text("N");
  }

  void add_watch_commands() {
    add_remote("dashboard", "Show the broker in a browser, and to Prometheus",
               [this](const Options& options) {
                 run_dashboard(options, port_, [this](const Output& output) { print(output); });
                 return Output();
               })
        .add_option("--port", port_, fmt::format("On 127.0.0.1; 0 for any (default: {})", port_))
        ->check(CLI::Range(0, 65535))
        ->option_text("N");

    CLI::App& report = add("report", "Write a job's results as one HTML file", report_command);
    report.add_option("DIR", options_.target, "The folder of a run, study or program")->required();
    report.add_option("--out", options_.out, "The file (default: DIR/report.html)")
        ->type_name("FILE");
  }

  CLI::App& add_with_folder(const std::string& name, const std::string& help,
                            const std::function<Output(const BrokerOptions&)>& command,
                            CLI::App* parent = nullptr) {
    CLI::App& parser =
        add(name, help, [this, command](const Options&) { return command(broker_); }, parent);
    parser.add_option("--dir", broker_.folder, "The broker's folder (required)")->type_name("DIR");
    return parser;
  }

  CLI::App& add_broker() {
    CLI::App& parser = add_with_folder(
        "broker", "Run a broker, with credentials and TLS", [this](const auto& with) {
          run_broker(with, [this](const Output& output) { print(output); });
          return Output();
        });
    parser.footer("With --dir alone, it takes the other options from its last start there.");
    ListenFlags& flags = broker_.flags;
    const auto address = [&](const char* name, std::string& value, const char* help) {
      return parser.add_option(name, value, help)->type_name("HOST:PORT");
    };
    const auto file = [&](const char* name, std::string& value, const char* help) {
      return parser.add_option(name, value, help)->type_name("FILE");
    };
    address("--listen", flags.listen, "Where to take clients (default: 127.0.0.1:4222)");
    address("--advertise", flags.advertise, "What clients dial, if that differs, as behind NAT");
    CLI::Option* websocket =
        address("--websocket", flags.websocket, "Also take leaf nodes over WebSocket there");
    address("--advertise-websocket", flags.advertise_websocket, "What leaf nodes dial")
        ->needs(websocket);
    parser
        .add_option("--storage", broker_.storage,
                    "The most to keep on disk (default: 3/4 of what is free)")
        ->type_name("SIZE");
    CLI::Option* cert = file("--cert", flags.cert, "Your own certificate, with its chain");
    cert->needs(file("--key", flags.key, "Its private key")->needs(cert));
    file("--ca", flags.ca, "Its authority, unless that is a public one")->needs(cert);
    return parser;
  }

  CLI::App& add_for_policy(const std::string& name, const std::string& help,
                           const Command& command) {
    CLI::App& parser = add(name, help, command);
    parser.add_option("DIR", options_.target, "A run folder or a checkpoint file")->required();
    parser.add_option("--policy", options_.policy, "Which of several policies")->type_name("NAME");
    parser.add_flag("--best", options_.best, "The best checkpoint instead of the newest");
    return parser;
  }

  void add_policy_commands() {
    CLI::App& files =
        add_for_policy("export", "Write a run's policy for use outside rollq",
                       [this](const Options& options) { return export_command(options, export_); });
    const auto file = [&](const char* name, std::string& value, const char* help) {
      files.add_option(name, value, help)->type_name("FILE");
    };
    file("--onnx", export_.onnx, "The whole step from observation to action");
    file("--safetensors", export_.safetensors, "The weights");
    file("--mlp", export_.mlp, "For the C library rollq_policy");

    CLI::App& act = add_for_policy(
        "act", "Answer observations on standard input with a run's actions",
        [this](const Options& options) { return act_command(options, seed_, spaces_); });
    act.add_option("--seed", seed_, "For actions that are not greedy (default: 1)")
        ->option_text("N");
    act.add_option("--spaces", spaces_, "The observation space and action space to play in")
        ->option_text("JSON");
  }

  void add_import() {
    CLI::App& parser =
        add("import", "Make a run folder of a Stable-Baselines3 PPO or SAC model",
            [this](const Options& options) { return import_command(options, import_); });
    parser.footer(
        "Both files are pickles, and reading one runs its code: name only those you trust.");
    parser.add_option("MODEL", options_.target, "The .zip that its save() wrote")->required();
    parser.add_option("--env", import_.env, "Its Gymnasium environment: an id, or file.py:name")
        ->required()
        ->option_text("ID");
    parser.add_option("--out", options_.out, "A new run folder")->required()->option_text("DIR");
    CLI::Option* statistics =
        parser
            .add_option("--vec-normalize", import_.vec_normalize, "What VecNormalize.save() wrote")
            ->option_text("FILE");
    parser.add_flag("--no-vec-normalize", import_.has_no_vec_normalize, "It needs no such file")
        ->excludes(statistics);
    add_overrides(parser);
  }

  void add_script_commands() {
    CLI::App& metrics = add_for_job(
        "metrics", "Print a job's metrics, one JSON object a line",
        [this](const Options& options) { return metrics_command(options, evaluations_); });
    metrics.add_flag("-f,--follow", options_.follow, "Go on until the job ends");
    metrics.add_flag("--evaluations", evaluations_, "Those of its evaluations instead");
    add_remote("submit", "Submit a program for each line of standard input",
               [](const Options& options) { return submit_command(options, parse_run); });
    CLI::App& local = add("local", "Run a private broker, a learner and a worker until stopped",
                          [this](const Options& options) {
                            local_command(options, [this](const Output& output) { print(output); });
                            return Output();
                          });
    add_resource_flags(local, options_.host);
  }

  void add_credential_commands(CLI::App& broker) {
    CLI::App& issue = add_with_folder("issue", "Make more credentials", issue_command, &broker);
    issue.add_option("NAME", broker_.name, "Who they are for")->required();
    issue.add_option("--role", broker_.role, "What they allow (default: worker)")
        ->check(CLI::IsMember(std::vector<std::string>(kRoles.begin(), kRoles.end())));
    issue.add_flag("--leaf", broker_.leaf, "For a leaf node, with its configuration");
    add_with_folder("revoke", "End credentials, and cut off who uses them", revoke_command, &broker)
        .add_option("NAME", broker_.name, "As `rollq broker list` shows it")
        ->required();
    add_with_folder("list", "List the credentials", credentials_command, &broker);
  }

  CLI::App app_;
  Options options_;
  RunOptions run_;
  CollectOptions collect_;
  CompareOptions compare_;
  BrokerOptions broker_;
  ExportOptions export_;
  ImportOptions import_;
  std::string spaces_;
  std::uint64_t seed_ = 1;
  bool evaluations_ = false;
  int port_ = kDashboardPort;
  bool has_printed_ = false;
  Command chosen_;
};

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (const auto status = rollq::host_main(argc, argv)) return *status;
  return rollq::run_program("rollq", [&] { return rollq::CommandLine().run(argc, argv); });
}
