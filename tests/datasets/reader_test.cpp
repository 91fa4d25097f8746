#include <cmath>

#include "tests/datasets/files.h"

namespace rollq {
namespace {

using Floats = std::vector<float>;

// Episode 7 terminates, and 896748521681811842, which no double holds, is truncated.
const std::string kTable =
    "episode,step,obs_0,obs_1,action,reward,terminated,truncated,next_obs_0,next_obs_1,prob\n"
    "7,0,0.5,1,0,1.5,false,false,0.25,2,0.5\n"
    "7,1,0.25,2,2,-2,true,false,0,3,0.25\n"
    "896748521681811842,0,-1.5,4,1,0,false,false,-2.5,5,1\n"
    "896748521681811842,1,-2.5,5,0,0.125,false,true,-3.5,6,0.5\n";

const std::string kFirstBatch =
    R"({"type":"SampleBatch","eps_id":[7,7,896748521681811842],"obs":[[0.5,1],[0.25,2],[-1.5,4]],)"
    R"("new_obs":[[0.25,2],[0,3],[-2.5,5]],"actions":[0,2,1],"rewards":[1.5,-2,0],)"
    R"("terminateds":[false,true,false],"truncateds":[false,false,false],)"
    R"("action_prob":[0.5,0.25,1.0],"vf_preds":[NaN,-Infinity,Infinity]})";
const std::string kSecondBatch =
    R"({"type":"SampleBatch","eps_id":[896748521681811842],"obs":[[-2.5,5]],"new_obs":[[-3.5,6]],)"
    R"("actions":[0],"rewards":[0.125],"dones":[true],"action_prob":[0.5],)"
    R"("infos":[{"TimeLimit.truncated":true,"text":"}{\"","id":123456789012345678901234567890}]})";

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line + "\n");
  return lines;
}

std::string table_of_rows(std::initializer_list<int> rows) {
  std::string text = lines_of(kTable).front();
  for (const int row : rows) text += lines_of(kTable).at(row);
  return text;
}

std::string as_utf16(const std::string& text) {
  std::string wide = "\xff\xfe";
  for (const char letter : text) wide += {letter, '\0'};
  return wide;
}

TEST_CASE("a table's steps become rows") {
  const Log log = LogFolder().read("log.csv", kTable);
  CHECK(log.seat.observation.describe() == "Box(2)");
  CHECK(log.seat.action == FlatSpace::discrete(3));
  CHECK(values_of<float>(log, row::kObservation) == Floats{0.5, 1, 0.25, 2, -1.5, 4, -2.5, 5});
  CHECK(values_of<float>(log, row::kFinalObservation) == Floats{-3.5, 6});
  CHECK(values_of<std::int32_t>(log, row::kAction) == std::vector{0, 2, 1, 0});
  CHECK(values_of<float>(log, row::kReward) == Floats{1.5, -2, 0, 0.125});
  CHECK(values_of<float>(log, row::kLogProb)[1] == Approx(std::log(0.25)));
  CHECK(values_of<std::int64_t>(log, row::kEpisode).back() == 896748521681811842);
  CHECK(values_of<std::uint8_t>(log, row::kTerminated) == Bytes{0, 1, 0, 0});
  CHECK(values_of<std::uint8_t>(log, row::kTruncated) == Bytes{0, 0, 0, 1});
  CHECK(log.episode_starts() == std::vector<std::size_t>{0, 2, 4});
  CHECK((log.probability_fault + log.episode_fault + notes_of(log)).empty());
}

TEST_CASE("files as people save them read as a clean one does") {
  const LogFolder folder;
  const Log clean = folder.read("clean.csv", kTable);
  const std::string semicolons = replaced(replaced(kTable, ",", ";"), ".", ",");
  const std::string batches = kFirstBatch + "\n" + kSecondBatch + "\n";
  std::string indexed;
  for (int row = 0; const std::string& line : lines_of(kTable)) {
    indexed += (row++ == 0 ? "" : std::to_string(row)) + "," + line;
  }
  const std::map<std::string, std::string> files = {
      {"semicolons.csv", semicolons},
      {"sep.csv", "sep=;\r\n" + replaced(semicolons, "\n", "\r\n")},
      {"tabs.txt", replaced(kTable, ",", "\t")},
      {"mark.csv", "\xef\xbb\xbf" + kTable},
      {"wide.csv", as_utf16(replaced(kTable, "\n", "\r\n"))},
      {"old-mac.csv", replaced(kTable, "\n", "\r")},
      {"blank.csv", "\n" + replaced(kTable, "\n", "\n\n , ,\n")},
      {"unended.csv", kTable.substr(0, kTable.size() - 1)},
      {"python.csv", replaced(replaced(kTable, "true", "True"), "false", "FALSE")},
      {"digits.csv", replaced(replaced(kTable, "true", "1"), "false", "0.0")},
      {"case.csv", replaced(replaced(kTable, "next_obs_", " Next Obs "), "reward", "REWARD")},
      {"title.csv", "Run 3, \"robot\n\n" + kTable},
      {"index.csv", indexed},
      {"trailing.csv", replaced(kTable, "\n", ",\n")},
      {"quoted.csv", "\"" + replaced(replaced(kTable, ",", "\",\""), "\n", "\"\n\"") + "\""},
      {"joined.csv", table_of_rows({1, 2, 0, 3, 4})},
      {"shuffled.csv", table_of_rows({4, 2, 3, 1})},
      {"lists.csv",
       "episode,obs,action,reward,done,truncated,next_obs,prob\n"
       "7.0,\"[0.5, 1]\",0.0,1.5,0,0,[0.25 2.],0.5\n"
       "7.0,\"array([0.25,\n 2.], dtype=float32)\",2,-2,1,0,,0.25\n"
       "896748521681811842,\"(-1.5, np.float32(4))\",1,0,0,0,-2.5 5,1\n"
       "896748521681811842,\"-2.5,5.0\",0,0.125,1,1,[-3.5;6],0.5\n"},
      {"batches.json", batches},
      {"horizon.json", replaced(batches, R"("dones":[true])", R"("dones":[false])")},
      {"windows.json", "\xef\xbb\xbf" + replaced(batches, "\n", "\r\n\r\n")},
      {"wide.json", as_utf16(batches)},
      {"array.json", "[" + kFirstBatch + "," + kSecondBatch + "]"},
      {"pretty", "[\n" + replaced(kFirstBatch + ",\n" + kSecondBatch, ",\"", ",\n  \"") + "\n]\n"},
      {"multi.json", replaced(replaced(batches, R"({"type":"SampleBatch",)",
                                       R"({"type":"MultiAgentBatch","policy_batches":{"p":{)"),
                              "]}\n", "]}}}\n")},
  };
  for (const auto& [name, text] : files) {
    INFO(name);
    const Log log = folder.read(name, text);
    CHECK(log.rows == clean.rows);
    CHECK(log.seat == clean.seat);
    CHECK(log.notes.size() == (name == "title.csv" ? 1U : 0U));
  }
}

TEST_CASE("a folder or glob is read in the order of its numbers, without its hidden files") {
  const LogFolder folder;
  const Columns clean = folder.read("clean.csv", kTable).rows;
  folder.put("run [1]/part-9.json", kFirstBatch);
  folder.put("run [1]/part-10.JSON", kSecondBatch);
  for (const char* junk : {".DS_Store", "._part-9.json", "__MACOSX/part-9.json", "README.md"}) {
    folder.put(std::string("run [1]/") + junk, "junk");
  }
  folder.put("run [1]/part-11.json", "");
  const Log log = folder.read_path(folder.path("run [1]"));
  CHECK(log.rows == clean);
  CHECK_THAT(notes_of(log), says("left out 1 file") && says("README.md"));
  CHECK(folder.read_path(folder.path("run [1]/part-*")).rows == clean);
  CHECK_THROWS_WITH(folder.read_path(folder.path("none-*")), says("no file or folder matches"));
}

TEST_CASE("a bad row is refused by file, line and column") {
  const LogFolder folder;
  const auto table = [&](std::string_view old, std::string_view fresh) {
    return folder.refusal("a.csv", "\n" + replaced(kTable, old, fresh));
  };
  CHECK_THAT(table("2,2,-2", "2,2,lots"), says("a.csv:4, column 'reward': 'lots' is not a number"));
  CHECK_THAT(table("2,2,-2", "2,2,(2)"), says("a.csv:4, column 'reward': '(2)' may be a negative"));
  CHECK_THAT(table("2,2,-2", "2,2,"), says("a.csv:4, column 'reward': it has no value"));
  CHECK_THAT(table("1,0.25,2", "1,0.25,"), says("a.csv:4, column 'obs_1': it has no value"));
  CHECK_THAT(table("1,0.25,2", "1,nan,2"), says("a.csv:4, column 'obs_0': nan is not a finite"));
  LogFolder of_three;
  of_three.settings.actions = 3;
  CHECK_THAT(of_three.refusal("a.csv", "\n" + replaced(kTable, "2,2,-2", "2,-1,-2")),
             says("a.csv:4, column 'action': -1 is not in") && says("counts from 0"));
  CHECK_THAT(table("-2,true", "-2,2"), says("a.csv:4, column 'terminated': 2 is neither"));
  CHECK_THAT(table("3,0.25\n", "3\n"), says("a.csv:4: the row ends before the column 'prob'"));
  CHECK_THAT(table("0,1.5,", "0,1,5,"), says("a.csv:3: the row goes on after the last column"));
  CHECK_THAT(table("7,1,", "\"7,1,"), says("a.csv:4: a quotation mark opens"));
  CHECK_THAT(table("896748521681811842", "8.96749E+17"), says("a.csv:5, column 'episode': the id"));
  CHECK_THAT(table("reward", "pay"), says("a.csv:2:") && says("set data.columns.reward"));
  CHECK_THAT(table("prob", "Reward"), says("two columns are called 'reward'"));

  const auto json = [&](std::string_view old, std::string_view fresh) {
    return folder.refusal("a.json", "\n" + replaced(kFirstBatch, old, fresh) + "\n" + kSecondBatch);
  };
  CHECK_THAT(json("[1.5,-2", "[1.5,NaN"), says("a.json:2, step 2 of the line, column 'rewards'"));
  CHECK_THAT(json("[-1.5,4]", "[-1.5]"), says("step 3 of the line, column 'obs': it has 1 number"));
  CHECK_THAT(json("[-1.5,4]", "[-1.5,[4]]"), says("column 'obs': its lists differ"));
  CHECK_THAT(json("[0,2,1]", "[0,2]"), says("a.json:2, column 'actions': it has 2 steps"));
  CHECK_THAT(json("Infinity]}", "Infinity]"), says("a.json:2: this is not valid JSON: it is cut"));
  CHECK_THAT(json("\"actions\"", "\n'actions'"), says("a.json:3: this is not valid JSON"));
  CHECK_THAT(json("[0,2,1]", "\"BCJNGAAA\""), says("a.json:2, column 'actions': it is packed"));
  CHECK_THAT(folder.refusal("a.json", "[" + kFirstBatch + ","), says("was it cut short?"));
  CHECK_THAT(folder.refusal("a.json", "my log\n" + kFirstBatch), says("a.json:1: 'my log' stands"));
  CHECK_THAT(folder.refusal("a.json", "\n"), says("holds no steps"));
  CHECK_THAT(folder.refusal("a.npy", "\x93NUMPY"), says("with numpy.savez"));
  CHECK_THAT(folder.refusal("a.csv", as_utf16(kTable).substr(2)), says("UTF-16 without"));
}

TEST_CASE("a decimal mark is never guessed") {
  LogFolder folder;
  const std::string head = "obs;action;reward;done\n";
  CHECK_THAT(folder.refusal("a.csv", head + "1;0;1,234;1\n"), says("set data.decimal"));
  CHECK_THAT(folder.refusal("a.csv", head + "1;0;1.234;1\n"), says("set data.decimal"));
  CHECK_THAT(folder.refusal("a.csv", head + "0,5;0;1.234;1\n"), says("another decimal mark"));
  CHECK_THAT(folder.refusal("a.csv", head + "(0,5);0;1;1\n"), says("may be a negative number"));
  const auto reward = [&](const std::string& row) {
    return values_of<float>(folder.read("a.csv", head + row), row::kReward).front();
  };
  CHECK(reward("0,5;0;1,234;1\n") == 1.234F);
  CHECK(reward("1;0;1.234,5;1\n") == 1234.5F);
  folder.settings.decimal = DecimalMark::comma;
  CHECK(reward("1;0;1.234;1\n") == 1234);
  folder.settings.decimal = DecimalMark::point;
  CHECK(reward("1;0;1,234;1\n") == 1234);
}

TEST_CASE("duplicates and gaps are reported") {
  LogFolder folder;
  CHECK_THAT(folder.refusal("a.csv", table_of_rows({1, 2, 3, 4, 3})),
             says("a.csv:6: step 0 of its episode is a duplicate of") && says("a.csv:4"));
  CHECK_THAT(folder.refusal("a.csv", replaced(kTable, "1.5,false", "1.5,true")),
             says("a.csv:3: its episode has already ended"));

  const std::string gap = replaced(kTable, "7,1,", "7,2,");
  const Log pieces = folder.read("a.csv", gap);
  CHECK_THAT(pieces.episode_fault, says("a.csv:3: a gap"));
  CHECK(values_of<std::uint8_t>(pieces, row::kCut) == Bytes{1, 0, 0, 0});
  const Log jump = folder.read("a.csv", replaced(kTable, "false,0.25,2", "false,9,9"));
  CHECK_THAT(jump.episode_fault, says("a.csv:3: the observation is not the next observation"));
  CHECK(values_of<float>(jump, row::kFinalObservation) == Floats{9, 9, -3.5, 6});
  CHECK_THAT(folder.read("a.csv", table_of_rows({1, 2, 4})).episode_fault,
             says("a.csv:4: its episode lacks its first steps"));

  folder.put("runs/1.csv", kTable);
  folder.put("runs/2.csv", kTable);
  const Log twice = folder.read_path(folder.path("runs"));
  CHECK(twice.episode_starts() == std::vector<std::size_t>{0, 2, 4, 6, 8});
  CHECK_THAT(notes_of(twice), says("2.csv:2 (and 1 more): an earlier episode has the same id"));

  folder.settings.columns.next_observation = {"none"};
  CHECK_THAT(folder.refusal("a.csv", gap), says("a.csv:3: step 2 follows step 0"));
}

TEST_CASE("a shuffled log regroups when what follows its rows is on disk") {
  constexpr int kRows = 151;
  std::vector<std::string> rows;
  rows.reserve(kRows);
  const auto seen = [](int row) {
    return fmt::format("{}", fmt::join(std::vector(2000, row), " "));
  };
  for (int row = 0; row < kRows; ++row) {
    rows.push_back(fmt::format("e{},{},{},0,{},0,{}\n", row / 10, row % 10, seen(row % 7), row,
                               seen((row + 1) % 7)));
  }
  std::string ordered = "episode,t,obs,action,reward,done,next_obs\n";
  std::string shuffled = ordered;
  for (int row = 0; row < kRows; ++row) {
    ordered += rows[row];
    shuffled += rows[row * 37 % kRows];
  }
  const LogFolder folder;
  const Log log = folder.read("shuffled.csv", shuffled);
  CHECK(log.rows == folder.read("ordered.csv", ordered).rows);
  CHECK(log.episode_starts().size() == 17);
}

TEST_CASE("an old flag at a time limit becomes a truncation") {
  LogFolder folder;
  const std::string text =
      "obs,action,reward,done,next_obs\n1,0,1,0,2\n2,1,1,1,3\n4,0,1,1,5\n6,0,1,0,7\n7,0,1,1,8\n";
  CHECK_THAT(notes_of(folder.read("a.csv", text)), says("set data.time_limit = 2"));
  folder.settings.time_limit = 2;
  const Log log = folder.read("a.csv", text);
  CHECK(values_of<std::uint8_t>(log, row::kTruncated) == Bytes{0, 1, 0, 0, 1});
  CHECK(values_of<float>(log, row::kFinalObservation) == Floats{3, 8});
  CHECK(log.notes.empty());
  folder.settings.time_limit = 1;
  CHECK_THAT(folder.refusal("a.csv", text), says("a.csv:3: its episode has 2 steps"));
}

TEST_CASE("a missing or impossible probability is recorded by its place") {
  const LogFolder folder;
  for (const std::string bad : {"", "NA", "0", "-0.5", "1.5", "nan", "inf"}) {
    const Log log = folder.read("a.csv", replaced(kTable, "3,0.25\n", "3," + bad + "\n"));
    CHECK_THAT(log.probability_fault, says("a.csv:3, column 'prob': "));
    CHECK(values_of<float>(log, row::kLogProb)[1] == 0);
  }
  CHECK_THAT(folder.read("a.csv", replaced(kTable, "prob", "x")).probability_fault,
             says("a.csv:2: no column has"));
  const std::string head = "obs,action,reward,done,prob,logp\n";
  CHECK_THAT(folder.read("a.csv", head + "1,0,0,1,0.5,0").probability_fault, says("impossible"));
  CHECK_THAT(notes_of(folder.read("a.csv", head + "1,0,0,1,1,0")), says("every logged"));
  CHECK(folder.read("a.csv", head + "1,0.5,0,1,2.5,").probability_fault.empty());
}

TEST_CASE("columns are mapped, and spaces declared") {
  LogFolder folder;
  DataSettings& settings = folder.settings;
  SECTION("names of one's own, and an observation's mask") {
    const std::string text =
        R"({"game":"a","seen":{"y":[2,3],"x":1,"legal":[0,1,1]},"move":1,"pay":2,"state":"ok"})";
    settings.columns = {.observation = {"seen"},
                        .action = {"Move"},
                        .mask = {"seen.legal"},
                        .reward = {"pay"},
                        .episode = {"game"}};
    const Log log = folder.read("a.jsonl", text);
    CHECK(values_of<float>(log, row::kObservation) == Floats{1, 2, 3});
    CHECK(values_of<std::uint8_t>(log, row::kMask) == Bytes{0, 1, 1});
    CHECK(log.seat.action == FlatSpace::discrete(3));
    CHECK_THAT(folder.refusal("a.jsonl", replaced(text, "\"move\":1", "\"move\":0")),
               says("a.jsonl:1, column 'move': the step's mask forbids 0"));
  }
  SECTION("states and choices") {
    settings.states = 3;
    settings.actions = 4;
    const Log log = folder.read("a.csv", "state,action,reward,done\n2,0,0,1\n");
    CHECK(values_of<float>(log, row::kObservation) == Floats{0, 0, 1});
    CHECK(log.seat.action == FlatSpace::discrete(4));
    CHECK_THAT(folder.refusal("a.csv", "state,action,reward,done\n2,4,0,1\n"), says("Discrete(4)"));
    CHECK_THAT(folder.refusal("a.csv", "state,action,reward,done\n3,0,0,1\n"), says("data.states"));
  }
  SECTION("bounds") {
    settings.action_low = {0};
    settings.action_high = {4};
    const std::string text = R"({"obs":[0],"action":[1,4],"reward":0,"done":1,"prob":0.0625})";
    const Log log = folder.read("a.json", text);
    CHECK(values_of<float>(log, row::kAction) == Floats{-0.5, 1});
    CHECK(values_of<float>(log, row::kLogProb).front() == Approx(std::log(0.25)));
    settings.actions_normalized = true;
    CHECK(values_of<float>(folder.read("a.json", text), row::kAction) == Floats{1, 4});
  }
  SECTION("stacked images, with their channels last") {
    settings.observation_shape = {2, 2, 2};
    settings.frame_stack = 2;
    const Log log = folder.read("a.csv", "obs,action,reward,done\n1 5 2 6 3 7 4 8,0,0,1\n");
    CHECK(log.seat.observation == FlatSpace::image(1, 2, 2));
    CHECK(values_of<std::uint8_t>(log, row::kEarlierFrames) == Bytes{1, 2, 3, 4});
    CHECK(values_of<std::uint8_t>(log, row::kObservation) == Bytes{5, 6, 7, 8});
  }
}

TEST_CASE("what could be misread is noted or refused") {
  LogFolder folder;
  const Log spare = folder.read("a.csv", "obs_0,obs2_0,obs_x,action,reward,done\n1,2,3,1,0,1\n");
  CHECK(values_of<float>(spare, row::kObservation) == Floats{1});
  CHECK_THAT(notes_of(spare), says("not read: 'obs2_0', 'obs_x'") && says("no step takes 0"));
  const Log both = folder.read("a.csv", "obs,action,reward,terminated,done\n1,0,0,0,1\n2,0,0,1,1");
  CHECK(values_of<std::uint8_t>(both, row::kTruncated) == Bytes{1, 0});
  CHECK_THAT(notes_of(folder.read("a.csv",
                                  "episode,obs,action,reward,terminated\n"
                                  "1,1,0,0,0\n1,1,0,0,0\n2,1,0,0,0\n2,1,0,0,0")),
             says("data.time_limit = 2"));
  CHECK_THAT(folder.refusal("a.csv", "obs;action;reward;done\n[0,1 1,5];0;0;1"),
             says("decimal marks"));
  CHECK_THAT(folder.refusal("a.csv", "obs,action,reward,done,mask\n1,1,0,1,0"),
             says("data.columns.mask"));

  const std::string step = R"({"episode":3,"obs":{"x":1,"y":2},"action":0,"reward":0,"done":0})";
  CHECK_THAT(folder.refusal("a.json", step + "\n" + replaced(step, "episode", "e")),
             says("a.json:2: it has no episode"));
  CHECK_THAT(folder.refusal("a.json", step + "\n" + replaced(step, "x", "z")), says("'obs.z'"));

  folder.put("runs/1.csv", "episode,obs,action,reward\n0,1,0,0\n");
  folder.settings.test = folder.put("runs/2.csv", "episode,obs,action,reward\n0,2,0,0\n");
  folder.settings.train = folder.path("runs");
  const JobData data = read_data(folder.settings);
  CHECK(data.train.episode_starts() == std::vector<std::size_t>{0, 1, 2});
  CHECK_THAT(notes_of(*data.test), says("2.csv is in both data.train and data.test"));
}

TEST_CASE("a job's two logs share a seat, and travel unchanged") {
  LogFolder folder;
  folder.settings.train = folder.put("train.csv", table_of_rows({3, 4}));
  folder.settings.test = folder.put("test.csv", replaced(kTable, "3,0.25\n", "3,\n"));
  const JobData data = read_data(folder.settings);
  CHECK(data.train.seat.action == FlatSpace::discrete(3));

  Bytes encoded = encode_data(data);
  const JobData arrived = decode_data(encoded);
  CHECK(arrived.train.rows == data.train.rows);
  CHECK(arrived.test->rows == data.test->rows);
  CHECK(arrived.test->seat == data.train.seat);
  CHECK_THAT(arrived.test->probability_fault, says("test.csv:3"));
  CHECK(fingerprint_of(arrived) == fingerprint_of(data));
  encoded.pop_back();
  CHECK_THROWS_AS(decode_data(encoded), FormatError);

  folder.put("test.csv", kTable);
  CHECK(fingerprint_of(read_data(folder.settings)) != fingerprint_of(data));
  folder.put("test.csv", "obs,action,reward,done\n1,0,0,1\n");
  CHECK_THROWS_WITH(read_data(folder.settings),
                    says("data.test: ") && says("where a Box(2) is expected"));
}

}  // namespace
}  // namespace rollq
