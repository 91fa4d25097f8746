#include "lib/export/onnx_graph.h"

#include <fmt/format.h>

#include <protozero/pbf_writer.hpp>

namespace rollq {
namespace {

using Proto = protozero::pbf_writer;

/// It goes with kOperatorSet.
constexpr std::int64_t kIrVersion = 8;

// The numbers of each message's fields.
struct ModelField {
  enum : std::uint8_t {
    ir_version = 1,
    producer_name = 2,
    producer_version = 3,
    graph = 7,
    opset_import = 8,
    metadata_props = 14
  };
};
struct GraphField {
  enum : std::uint8_t { node = 1, name = 2, initializer = 5, input = 11, output = 12 };
};
struct NodeField {
  enum : std::uint8_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5 };
};
struct AttributeField {
  enum : std::uint8_t { name = 1, i = 3, ints = 8, type = 20 };
};
struct TensorField {
  enum : std::uint8_t { dims = 1, data_type = 2, name = 8, raw_data = 9 };
};
/// The field numbers of ValueInfoProto and the messages nested in it.
struct InfoField {
  enum : std::uint8_t { name = 1, type = 2 };
  enum : std::uint8_t { tensor_type = 1 };
  enum : std::uint8_t { elem_type = 1, shape = 2 };
  enum : std::uint8_t { dim = 1 };
  enum : std::uint8_t { dim_value = 1, dim_param = 2 };
};
struct EntryField {
  enum : std::uint8_t { key = 1, value = 2 };
};
constexpr protozero::pbf_tag_type kOperatorSetVersionField = 2;

/// AttributeProto.AttributeType.
constexpr int kIntAttribute = 2;
constexpr int kIntsAttribute = 7;

void add_value_info(std::string& to, protozero::pbf_tag_type field, const std::string& name,
                    OnnxType elements, const Shape& row) {
  Proto graph(to);
  Proto info(graph, field);
  info.add_string(InfoField::name, name);
  Proto type(info, InfoField::type);
  Proto tensor(type, InfoField::tensor_type);
  tensor.add_int32(InfoField::elem_type, static_cast<int>(elements));
  Proto shape(tensor, InfoField::shape);
  Proto(shape, InfoField::dim).add_string(InfoField::dim_param, "batch");
  for (const std::int64_t extent : row) {
    Proto(shape, InfoField::dim).add_int64(InfoField::dim_value, extent);
  }
}

void add_tensor(std::string& to, const std::string& name, const Column& column,
                const Shape& shape) {
  Proto graph(to);
  Proto tensor(graph, GraphField::initializer);
  for (const std::int64_t extent : shape) tensor.add_int64(TensorField::dims, extent);
  const OnnxType type = column.dtype() == DType::i64 ? OnnxType::i64 : OnnxType::f32;
  tensor.add_int32(TensorField::data_type, static_cast<int>(type));
  tensor.add_string(TensorField::name, name);
  const std::string_view raw = text_of(column.bytes());
  tensor.add_bytes(TensorField::raw_data, raw.data(), raw.size());
}

}  // namespace

OnnxGraph::Value OnnxGraph::input(const std::string& name, OnnxType type, const Shape& row) {
  add_value_info(graph_, GraphField::input, name, type, row);
  return name;
}

void OnnxGraph::output(const std::string& name, const Value& value, OnnxType type,
                       const Shape& row) {
  add_node("Identity", {value}, name, {});
  add_value_info(graph_, GraphField::output, name, type, row);
}

OnnxGraph::Value OnnxGraph::constant(const Column& column, const std::string& name) {
  Value value = name.empty() ? fmt::format("constant_{}", ++unnamed_) : name;
  add_tensor(graph_, value, column, column.shape());
  return value;
}

OnnxGraph::Value OnnxGraph::number(float value) {
  Value name = fmt::format("number_{}", ++unnamed_);
  add_tensor(graph_, name, Column::of(std::vector{value}), {});
  return name;
}

OnnxGraph::Value OnnxGraph::node(const std::string& op, const std::vector<Value>& inputs,
                                 const Attributes& attributes) {
  Value output = fmt::format("{}_{}", op, ++unnamed_);
  add_node(op, inputs, output, attributes);
  return output;
}

OnnxGraph::Value OnnxGraph::slice(const Value& rows, std::int64_t first, std::int64_t count) {
  const auto whole = [&](std::int64_t value) { return constant(Column::of(Shape{value})); };
  return node("Slice", {rows, whole(first), whole(first + count), whole(1)});
}

OnnxGraph::Value OnnxGraph::to_floats(const Value& value) {
  return node("Cast", {value}, {{"to", static_cast<std::int64_t>(OnnxType::f32)}});
}

void OnnxGraph::add_node(const std::string& op, const std::vector<Value>& inputs,
                         const Value& output, const Attributes& attributes) {
  Proto graph(graph_);
  Proto message(graph, GraphField::node);
  for (const Value& value : inputs) message.add_string(NodeField::input, value);
  message.add_string(NodeField::output, output);
  message.add_string(NodeField::name, output);
  message.add_string(NodeField::op_type, op);
  for (const auto& [name, value] : attributes) {
    Proto attribute(message, NodeField::attribute);
    attribute.add_string(AttributeField::name, name);
    if (const auto* list = std::get_if<Shape>(&value)) {
      for (const std::int64_t item : *list) attribute.add_int64(AttributeField::ints, item);
      attribute.add_enum(AttributeField::type, kIntsAttribute);
    } else {
      attribute.add_int64(AttributeField::i, std::get<std::int64_t>(value));
      attribute.add_enum(AttributeField::type, kIntAttribute);
    }
  }
}

Bytes OnnxGraph::model(const std::map<std::string, std::string>& metadata) const {
  std::string graph = graph_;
  Proto(graph).add_string(GraphField::name, "policy");
  std::string file;
  Proto message(file);
  message.add_int64(ModelField::ir_version, kIrVersion);
  message.add_string(ModelField::producer_name, "rollq");
  message.add_string(ModelField::producer_version, ROLLQ_VERSION);
  message.add_message(ModelField::graph, graph);
  Proto(message, ModelField::opset_import).add_int64(kOperatorSetVersionField, kOperatorSet);
  for (const auto& [key, value] : metadata) {
    Proto entry(message, ModelField::metadata_props);
    entry.add_string(EntryField::key, key);
    entry.add_string(EntryField::value, value);
  }
  return {file.begin(), file.end()};
}

}  // namespace rollq
