// As much of onnx.proto as a policy needs. A value is known by its name.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

/// TensorProto.DataType.
enum class OnnxType : std::uint8_t { f32 = 1, u8 = 2, i64 = 7, boolean = 9 };

/// That of ONNX 1.12, which runtimes have read since 2022.
constexpr std::int64_t kOperatorSet = 17;

class OnnxGraph {
 public:
  using Value = std::string;
  using Attributes = std::map<std::string, std::variant<std::int64_t, Shape>>;

  /// `row` is the shape of each of a batch's rows, which may be any number.
  Value input(const std::string& name, OnnxType type, const Shape& row);
  void output(const std::string& name, const Value& value, OnnxType type, const Shape& row);

  /// Adds a constant of f32 or i64. Without a name it gets a number.
  Value constant(const Column& column, const std::string& name = "");
  Value number(float value);

  /// An operator of the default domain that has one output.
  Value node(const std::string& op, const std::vector<Value>& inputs,
             const Attributes& attributes = {});

  /// Takes, of each row, `count` elements from `first` on.
  Value slice(const Value& rows, std::int64_t first, std::int64_t count);
  Value to_floats(const Value& value);

  /// Adds the nodes and constants of a GraphProto that is written for kOperatorSet.
  void splice(const std::string& part) { graph_ += part; }

  /// A ModelProto.
  Bytes model(const std::map<std::string, std::string>& metadata) const;

 private:
  void add_node(const std::string& op, const std::vector<Value>& inputs, const Value& output,
                const Attributes& attributes);

  /// A GraphProto, whose fields may come in any order.
  std::string graph_;
  int unnamed_ = 0;
};

}  // namespace rollq
