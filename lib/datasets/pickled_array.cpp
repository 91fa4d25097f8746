#include "lib/datasets/pickled_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include "lib/core/text.h"
#include "lib/datasets/cell.h"

namespace rollq::logs {
namespace {

/// An array of 8 dimensions takes about 100.
constexpr int kMaxOpcodes = 400;
constexpr std::size_t kMaxDimensions = 8;

/// Named as in Python's pickletools.
enum class Op : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  build = 'b',
  global = 'c',
  binget = 'h',
  binput = 'q',
  tuple = 't',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

/// What a pickle describes. A call is only noted, with its arguments and its state.
struct Pickled {
  enum class Kind : std::uint8_t { none, number, text, name, tuple, call };

  Kind kind = Kind::none;
  std::int64_t number = 0;
  /// Text or bytes; of a name or a call, the function without its module.
  std::string_view text;
  std::vector<const Pickled*> items;
  const Pickled* state = nullptr;
};

void require_array(bool holds) {
  if (!holds) throw BadCell("its pickle is damaged, or holds more than a NumPy array of numbers");
}

class PickleParser {
 public:
  explicit PickleParser(ByteView pickle) : rest_(text_of(pickle)) {}

  const Pickled& parse() {
    require_array(rest_.starts_with(static_cast<char>(Op::proto)));
    for (int count = 0;; ++count) {
      require_array(count < kMaxOpcodes);
      const auto op = static_cast<Op>(number(1));
      if (op == Op::stop) return *pop();
      if (!read_value(op)) read_operation(op);
    }
  }

 private:
  using Kind = Pickled::Kind;

  std::string_view take(std::uint64_t count) {
    require_array(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    require_array(width <= sizeof value);
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  bool push(Pickled value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }
  bool push_number(std::uint64_t value) {
    return push({Kind::number, static_cast<std::int64_t>(value)});
  }
  bool push_text(std::size_t length_width) {
    return push({.kind = Kind::text, .text = take(number(length_width))});
  }

  Pickled* top() {
    require_array(!stack_.empty());
    return stack_.back();
  }
  Pickled* pop() {
    Pickled* value = top();
    stack_.pop_back();
    return value;
  }

  bool push_tuple(std::size_t count) {
    require_array(count <= stack_.size());
    Pickled tuple{.kind = Kind::tuple,
                  .items = {stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end()}};
    stack_.resize(stack_.size() - count);
    return push(std::move(tuple));
  }

  void push_name(std::string_view module, std::string_view name) {
    constexpr std::array<std::string_view, 8> kKnown = {"numpy dtype",
                                                        "numpy ndarray",
                                                        "numpy.core.numeric _frombuffer",
                                                        "numpy._core.numeric _frombuffer",
                                                        "numpy.core.multiarray _reconstruct",
                                                        "numpy._core.multiarray _reconstruct",
                                                        "_codecs encode",
                                                        "__builtin__ bytes"};
    if (!holds(kKnown, fmt::format("{:.80} {:.80}", printable(module.substr(0, 80)),
                                   printable(name.substr(0, 80))))) {
      throw BadCell(fmt::format("its pickle asks for {} of {}, and only NumPy arrays are read",
                                in_quotes(name), in_quotes(module)));
    }
    push({.kind = Kind::name, .text = name});
  }

  bool read_value(Op op) {
    switch (op) {
      case Op::none:
        return push({});
      case Op::newtrue:
      case Op::newfalse:
        return push_number(op == Op::newtrue ? 1 : 0);
      case Op::binint1:
        return push_number(number(1));
      case Op::binint2:
        return push_number(number(2));
      case Op::binint:
        return push({Kind::number, static_cast<std::int32_t>(number(4))});
      case Op::long1:
        return push_number(number(number(1)));
      case Op::short_binbytes:
      case Op::short_binstring:
      case Op::short_binunicode:
        return push_text(1);
      case Op::binbytes:
      case Op::binstring:
      case Op::binunicode:
        return push_text(4);
      case Op::bytearray8:
        return push_text(8);
      case Op::empty_tuple:
        return push_tuple(0);
      case Op::tuple1:
        return push_tuple(1);
      case Op::tuple2:
        return push_tuple(2);
      case Op::tuple3:
        return push_tuple(3);
      default:
        return false;
    }
  }

  void read_operation(Op op) {
    if (op == Op::proto || op == Op::frame) {
      take(op == Op::proto ? 1 : 8);
    } else if (op == Op::mark) {
      marks_.push_back(stack_.size());
    } else if (op == Op::tuple) {
      require_array(!marks_.empty());
      push_tuple(stack_.size() - marks_.back());
      marks_.pop_back();
    } else if (op == Op::memoize || op == Op::binput) {
      const std::uint64_t key = op == Op::binput ? number(1) : memo_.size();
      memo_[key] = top();
    } else if (op == Op::binget) {
      stack_.push_back(memo_[number(1)]);
      require_array(stack_.back() != nullptr);
    } else if (op == Op::global) {
      const std::string_view module = line();
      push_name(module, line());
    } else {
      const Pickled* second = pop();
      if (op == Op::build) {
        top()->state = second;
      } else if (op == Op::stack_global) {
        push_name(pop()->text, second->text);
      } else {
        require_array(op == Op::reduce && top()->kind == Kind::name);
        push({.kind = Kind::call, .text = pop()->text, .items = second->items});
      }
    }
  }

  std::string_view rest_;
  std::deque<Pickled> values_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Pickled*> memo_;
};

bool is_call_of(const Pickled& value, std::string_view function) {
  return value.kind == Pickled::Kind::call && value.text == function;
}

const Pickled& item_of(const Pickled* tuple, std::size_t index) {
  require_array(tuple != nullptr && index < tuple->items.size());
  return *tuple->items[index];
}

Shape numbers_in(const Pickled& tuple) {
  require_array(tuple.kind == Pickled::Kind::tuple && tuple.items.size() <= kMaxDimensions);
  Shape numbers;
  for (const Pickled* item : tuple.items) {
    require_array(item->kind == Pickled::Kind::number && item->number >= 0);
    numbers.push_back(item->number);
  }
  return numbers;
}

Bytes elements_in(const Pickled& value) {
  if (is_call_of(value, "bytes")) return {};
  if (value.kind == Pickled::Kind::text) return {value.text.begin(), value.text.end()};
  // Protocol 2 has no bytes, and writes each as a character.
  require_array(is_call_of(value, "encode") && item_of(&value, 1).text == "latin1");
  const ByteView text = bytes_of(item_of(&value, 0).text);
  Bytes bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::uint8_t first = text[at];
    require_array(first < 0x80 || ((first | 1U) == 0xc3 && at + 1 < text.size()));
    bytes.push_back(first < 0x80 ? first
                                 : static_cast<std::uint8_t>(first << 6U | (text[++at] & 0x3fU)));
  }
  return bytes;
}

/// Sets the type of `array`, whose data must be there, and checks that this fills its shape.
void take_dtype(const Pickled& dtype, PickledArray& array) {
  constexpr std::array<std::string_view, 12> kTypes = {"f2", "f4", "f8", "i1", "i2", "i4",
                                                       "i8", "u1", "u2", "u4", "u8", "b1"};
  require_array(is_call_of(dtype, "dtype"));
  const std::string_view type = item_of(&dtype, 0).text;
  if (!holds(kTypes, type)) {
    throw BadCell(fmt::format("it is an array of {}, and not of numbers", in_quotes(type)));
  }
  array.kind = type[0];
  array.width = static_cast<std::size_t>(type[1] - '0');
  auto bytes = static_cast<double>(array.width);
  for (const std::int64_t extent : array.shape) bytes *= static_cast<double>(extent);
  require_array(bytes == static_cast<double>(array.data.size()));
  if (item_of(dtype.state, 1).text != ">") return;
  for (std::size_t at = 0; at < array.data.size(); at += array.width) {
    std::ranges::reverse(std::span(array.data).subspan(at, array.width));
  }
}

/// As numpy.transpose.
void transpose(PickledArray& array, const Shape& axes) {
  Shape all(array.shape.size());
  std::iota(all.begin(), all.end(), 0);
  require_array(std::ranges::is_permutation(axes, all));
  const Shape stored = array.shape;
  std::vector<std::size_t> strides;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    array.shape[axis] = stored[axes[axis]];
    strides.push_back(std::accumulate(stored.begin() + axes[axis] + 1, stored.end(), array.width,
                                      std::multiplies<std::size_t>()));
  }
  Bytes moved(array.data.size());
  for (std::size_t to = 0; to < moved.size(); to += array.width) {
    std::size_t from = 0;
    for (std::size_t axis = axes.size(), rest = to / array.width; axis-- > 0;) {
      from += rest % array.shape[axis] * strides[axis];
      rest /= array.shape[axis];
    }
    std::memcpy(&moved[to], &array.data[from], array.width);
  }
  array.data = std::move(moved);
}

void from_column_major(PickledArray& array) {
  std::ranges::reverse(array.shape);
  Shape axes(array.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  transpose(array, axes);
}

}  // namespace

PickledArray unpickle_array(ByteView pickle) {
  PickleParser parser(pickle);
  const Pickled& root = parser.parse();
  const bool is_buffer = is_call_of(root, "_frombuffer");
  require_array(is_buffer || is_call_of(root, "_reconstruct"));
  // _frombuffer(data, dtype, shape, order[, axes]), or the state (1, shape, dtype, fortran, data).
  const Pickled* parts = is_buffer ? &root : root.state;
  PickledArray array{.shape = numbers_in(item_of(parts, is_buffer ? 2 : 1)),
                     .data = elements_in(item_of(parts, is_buffer ? 0 : 4))};
  take_dtype(item_of(parts, is_buffer ? 1 : 2), array);
  const Pickled& order = item_of(parts, 3);
  if (order.text == "F" || order.number != 0) from_column_major(array);
  if (order.text == "K") transpose(array, numbers_in(item_of(parts, 4)));
  return array;
}

Bytes pickle_of_bytes(ByteView elements, const Shape& shape) {
  Bytes pickle;
  const auto put = [&](Op op, std::uint64_t number = 0, std::size_t width = 0) {
    pickle.push_back(static_cast<std::uint8_t>(op));
    for (std::size_t i = 0; i < width; ++i) pickle.push_back((number >> (8 * i)) & 0xffU);
  };
  const auto put_texts = [&](std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) {
      put(Op::short_binunicode, text.size(), 1);
      pickle.insert(pickle.end(), text.begin(), text.end());
    }
  };
  const auto put_all = [&](std::initializer_list<Op> ops) {
    for (const Op op : ops) put(op);
  };
  put(Op::proto, 5, 1);
  // NumPy 2 still opens this name of NumPy 1.
  put_texts({"numpy.core.numeric", "_frombuffer"});
  put_all({Op::stack_global, Op::mark});
  put(Op::bytearray8, elements.size(), 8);
  pickle.insert(pickle.end(), elements.begin(), elements.end());
  put_texts({"numpy", "dtype"});
  put(Op::stack_global);
  put_texts({"u1"});
  put_all({Op::newfalse, Op::newtrue, Op::tuple3, Op::reduce, Op::mark});
  put(Op::binint1, 3, 1);
  put_texts({"|"});
  put_all({Op::none, Op::none, Op::none});
  for (const std::uint32_t number : {UINT32_MAX, UINT32_MAX, 0U}) put(Op::binint, number, 4);
  put_all({Op::tuple, Op::build, Op::mark});
  for (const std::int64_t extent : shape) put(Op::binint, static_cast<std::uint64_t>(extent), 4);
  put(Op::tuple);
  put_texts({"C"});
  put_all({Op::tuple, Op::reduce, Op::stop});
  return pickle;
}

}  // namespace rollq::logs
