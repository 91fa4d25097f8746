// Which back end is chosen, and what is said when LibTorch or a GPU is missing.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

namespace fs = std::filesystem;

const ModelSpec kSmallModel{
    .inputs = {{.size = 2}}, .hidden = {3}, .heads = {{Head::categorical, 2}}};

bool torch_is_loaded() {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find("libtorch_cpu") != std::string::npos;
}

/// Runs the hidden case with this tag in a new process, and returns its wait status.
int run_alone(const fs::path& program, const std::string& tag) {
  REQUIRE(setenv("ROLLQ_TEST_PROGRAM", program.c_str(), 1) == 0);
  const std::string command = R"("$ROLLQ_TEST_PROGRAM" --warn NoAssertions )" + ("'" + tag + "'");
  return std::system(command.c_str());
}

/// A copy of this program as FOLDER/bin/tests, beside an empty FOLDER/lib.
fs::path install_copy(const fs::path& folder) {
  fs::create_directory(folder / "bin");
  fs::create_directory(folder / "lib");
  fs::copy_file("/proc/self/exe", folder / "bin/tests");
  return folder / "bin/tests";
}

/// Checks that neither a trainer nor an actor can be made, and that each error holds all `parts`.
template <class Kind = Error>
void check_refused(const BackendChoice& choice, const std::vector<std::string>& parts) {
  CHECK_THROWS_AS(make_trainer(kSmallModel, choice), Kind);
  CHECK_THROWS_AS(make_actor(kSmallModel, choice), Kind);
  for (const std::string& part : parts) {
    CHECK_THROWS_WITH(make_trainer(kSmallModel, choice), says(part));
    CHECK_THROWS_WITH(make_actor(kSmallModel, choice), says(part));
  }
}

}  // namespace

TEST_CASE("LibTorch is loaded only when it is asked for") {
  CHECK(run_alone(fs::read_symlink("/proc/self/exe"), "[fresh]") == 0);
}

TEST_CASE("in a fresh process", "[.][fresh]") {
  for (const Backend backend : {Backend::automatic, Backend::fused}) {
    make_actor(kSmallModel, {.backend = backend});
    make_trainer(kSmallModel, {.backend = backend});
  }
  const bool installed = torch_installed();
  CHECK_FALSE(torch_is_loaded());
  if (!installed) return;
  make_actor(kSmallModel, kTorchOnCpu);
  CHECK(torch_is_loaded());
}

TEST_CASE("without the module, only what needs LibTorch is refused") {
  const TemporaryFolder folder;
  CHECK(run_alone(install_copy(folder.path()), "[no-module]") == 0);
}

TEST_CASE("in an installation without the module", "[.][no-module]") {
  CHECK_FALSE(torch_installed());
  CHECK(make_trainer(kSmallModel, {}) != nullptr);
  for (const BackendChoice& choice : {kTorchOnCpu, BackendChoice{.gpu = 0}}) {
    check_refused(choice, {"needs LibTorch", "librollq_torch.so", "scripts/setup"});
  }
}

TEST_CASE("a module that cannot be loaded is named") {
  const TemporaryFolder folder;
  const fs::path program = install_copy(folder.path());
  std::ofstream(folder.path() / "lib/librollq_torch.so") << "cut short";
  CHECK(run_alone(program, "[damaged-module]") == 0);
}

TEST_CASE("in an installation with a damaged module", "[.][damaged-module]") {
  check_refused(kTorchOnCpu, {"cannot load LibTorch", "librollq_torch.so", "scripts/build"});
}

TEST_CASE("a GPU that is not there is never replaced by the CPU") {
  if (torch_choices().empty()) return;
  for (const Backend backend : {Backend::automatic, Backend::torch}) {
    // LibTorch's device index has eight bits, in which 256 would be the first GPU.
    check_refused({backend, 256}, {"cannot use GPU 256", "CUDA", "run on the CPU"});
  }
}

TEST_CASE("the arithmetic is named after the back end that would run the model") {
  const std::string own = arithmetic_of({}, kSmallModel, ModelRole::acting);
  CHECK_THAT(own, says("rollq's"));
  CHECK(arithmetic_of({}, kSmallModel, ModelRole::learning) == own);
  if (torch_choices().empty()) return;

  const std::string of_torch = arithmetic_of(kTorchOnCpu, kSmallModel, ModelRole::acting);
  CHECK_THAT(of_torch, says("LibTorch 2."));
  // A shared critic and a user's loss send only the trainer to LibTorch.
  ModelSpec shared = kSmallModel;
  shared.critic = shared.shared_critic = true;
  CHECK(arithmetic_of({}, shared, ModelRole::acting) == own);
  CHECK(arithmetic_of({}, shared, ModelRole::learning) == of_torch);
  const Script loss{"loss.py", Column(DType::u8, {1})};
  CHECK(arithmetic_of({}, kSmallModel, ModelRole::acting, loss) == own);
  CHECK(arithmetic_of({}, kSmallModel, ModelRole::learning, loss) == of_torch);
  CHECK_THROWS_WITH(arithmetic_of({.gpu = 256}, kSmallModel, ModelRole::acting),
                    says("cannot use GPU 256"));
}

TEST_CASE("the fused back end refuses a GPU") {
  check_refused<InputError>({Backend::fused, 0}, {R"(train.backend = "torch")"});
}

}  // namespace rollq::test
