// Reading a table of float32 or float64.

// Calls visit(T{}) with the table's value type.
template <class Visit>
auto with_type(const Table& table, Visit visit) {
  return table.type == Type::f32 ? visit(float{}) : visit(double{});
}

template <class T>
struct Rows {
  explicit Rows(const Table& table) : data(static_cast<const T*>(table.data)), stride(table.stride) {}
  const T* operator[](size_t row) const { return data + row * stride; }
  const T* data;
  size_t stride;
};
