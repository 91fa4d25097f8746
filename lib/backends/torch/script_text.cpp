#include "lib/backends/torch/script_text.h"

#include <torch/csrc/jit/frontend/error_report.h>
#include <torch/csrc/jit/frontend/lexer.h>
#include <torch/csrc/jit/frontend/parser.h>
#include <torch/csrc/jit/frontend/resolver.h>

#include <array>
#include <limits>
#include <map>
#include <numbers>
#include <utility>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

namespace jit = torch::jit;
using Constants = std::map<std::string, c10::IValue>;

[[noreturn]] void refuse_at(const jit::SourceRange& place, const char* why) {
  throw InputError((jit::ErrorReport(place) << why).what());
}

jit::SugaredValuePtr find_constant(const Constants& constants, const std::string& name,
                                   jit::GraphFunction& function, const jit::SourceRange& place) {
  const auto found = constants.find(name);
  if (found == constants.end()) return nullptr;
  return std::make_shared<jit::SimpleValue>(function.graph()->insertConstant(found->second, place));
}

/// torch, torch.nn.functional and math: LibTorch's operators, and the constants that Python adds.
struct Operators final : jit::BuiltinModule {
  Operators() : BuiltinModule("aten") {}

  jit::SugaredValuePtr attr(const jit::SourceRange& place, jit::GraphFunction& function,
                            const std::string& member) override {
    const Constants constants{{"float", at::kFloat},
                              {"float32", at::kFloat},
                              {"double", at::kDouble},
                              {"float64", at::kDouble},
                              {"int", at::kInt},
                              {"int32", at::kInt},
                              {"long", at::kLong},
                              {"int64", at::kLong},
                              {"bool", at::kBool},
                              {"uint8", at::kByte},
                              {"pi", std::numbers::pi},
                              {"e", std::numbers::e},
                              {"inf", std::numeric_limits<double>::infinity()}};
    if (member == "nn" || member == "functional") return std::make_shared<Operators>();
    if (member == "no_grad") {
      refuse_at(place, "torch.no_grad is only a function's decorator here; use .detach()");
    }
    const jit::SugaredValuePtr constant = find_constant(constants, member, function, place);
    return constant ? constant : BuiltinModule::attr(place, function, member);
  }
};

struct FileScope final : jit::Resolver {
  jit::SugaredValuePtr resolveValue(const std::string& name, jit::GraphFunction& function,
                                    const jit::SourceRange& place) override {
    if (auto constant = find_constant(constants, name, function, place)) return constant;
    if (name == "torch" || name == "math" || name == "F") return std::make_shared<Operators>();
    return nullptr;
  }

  Constants constants;
};

/// Without a byte order mark or carriage returns, and with the same line numbers.
std::string plain_text(const Script& script) {
  std::string text(text_of(script.content.bytes()));
  if (text.find('\0') != std::string::npos) {
    throw InputError(script.name + ": this is not UTF-8 text; save it as that");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\r');
  return text + "\n";
}

jit::Def with_dictionaries(const jit::Def& def) {
  if (def.name().name() != "loss" && def.name().name() != "postprocess") return def;
  const jit::Expr type = jit::Parser(std::make_shared<jit::Source>("Dict[str, Tensor]")).parseExp();
  std::vector<jit::Param> parameters;
  for (const jit::Param& parameter : def.decl().params()) {
    const bool untyped = !parameter.type().present() && !parameter.defaultValue().present();
    parameters.push_back(
        untyped ? parameter.withType(jit::Maybe<jit::Expr>::create(parameter.range(), type))
                : parameter);
  }
  const jit::SourceRange range = def.decl().range();
  return def.withDecl(jit::Decl::create(range, jit::List<jit::Param>::create(range, parameters),
                                        def.decl().return_type()));
}

/// `def` under another name, and under its own a function that calls that without gradients.
std::array<jit::Def, 2> without_gradients(const jit::Def& def) {
  const std::string inner = def.name().name() + "__with_gradients";
  std::string arguments;
  for (const jit::Param& parameter : def.decl().params()) {
    arguments += c10::str(parameter.ident().name(), "=", parameter.ident().name(), ", ");
  }
  const std::string text =
      c10::str("def ", def.name().name(), "():\n", "  was_enabled__ = torch.is_grad_enabled()\n",
               "  torch.set_grad_enabled(False)\n", "  result__ = ", inner, "(", arguments, ")\n",
               "  torch.set_grad_enabled(was_enabled__)\n", "  return result__\n");
  const jit::Def outer(
      jit::Parser(std::make_shared<jit::Source>(text)).parseFunction(/*is_method=*/false));
  return {def.withName(inner), outer.withDecl(def.decl())};
}

c10::IValue value_of(const jit::Expr& expression, const jit::ResolverPtr& scope) {
  const jit::SourceRange& range = expression.range();
  const jit::Def def = jit::Def::create(
      range, jit::Ident::create(range, "constant"),
      jit::Decl::create(range, jit::List<jit::Param>::create(range, std::vector<jit::Param>()),
                        jit::Maybe<jit::Expr>::create(range)),
      jit::List<jit::Stmt>::create(range,
                                   std::vector<jit::Stmt>{jit::Return::create(range, expression)}));
  jit::CompilationUnit unit;
  return (*unit.define(std::nullopt, {}, {}, {def}, {scope}, nullptr).front())({});
}

/// Reads what stands between two functions. True for a decorator that turns gradients off.
bool read_other_line(jit::Parser& parser, const std::shared_ptr<FileScope>& scope) {
  jit::Lexer& lexer = parser.lexer();
  const jit::Token first = lexer.next();
  const std::string word = first.text();
  if (first.kind == jit::TK_NEWLINE) return false;
  if (first.kind == jit::TK_IDENT && (lexer.cur().kind == '=' || lexer.cur().kind == ':')) {
    if (lexer.nextIf(':')) parser.parseExp();
    lexer.expect('=');
    scope->constants[word] = value_of(parser.parseExp(), scope);
    lexer.expect(jit::TK_NEWLINE);
    return false;
  }
  if (first.kind != jit::TK_STRINGLITERAL && word != "import" && word != "from" && word != "@") {
    refuse_at(first.range,
              "outside its functions the file may hold only imports and NAME = constant");
  }
  bool names_no_grad = false;
  while (lexer.cur().kind != jit::TK_NEWLINE && lexer.cur().kind != jit::TK_EOF) {
    const std::string part = lexer.next().text();
    names_no_grad |= part == "no_grad" || part == "inference_mode";
  }
  return word == "@" && names_no_grad;
}

}  // namespace

std::shared_ptr<jit::CompilationUnit> compile_text(const Script& script) {
  const auto source = std::make_shared<jit::Source>(plain_text(script), script.name, 1);
  return in_script(script, [&] {
    const auto scope = std::make_shared<FileScope>();
    jit::Parser parser(source);
    std::vector<jit::Def> defs;
    bool is_no_grad = false;
    while (parser.lexer().cur().kind != jit::TK_EOF) {
      if (parser.lexer().cur().kind != jit::TK_DEF) {
        is_no_grad |= read_other_line(parser, scope);
        continue;
      }
      const jit::Def def = with_dictionaries(jit::Def(parser.parseFunction(/*is_method=*/false)));
      if (std::exchange(is_no_grad, false)) {
        std::ranges::copy(without_gradients(def), std::back_inserter(defs));
      } else {
        defs.push_back(def);
      }
    }
    auto unit = std::make_shared<jit::CompilationUnit>();
    unit->define(std::nullopt, {}, {}, defs, std::vector<jit::ResolverPtr>(defs.size(), scope),
                 nullptr);
    return unit;
  });
}

}  // namespace rollq::nn
