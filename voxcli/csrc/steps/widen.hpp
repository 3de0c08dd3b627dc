// Reading a column of any type, a block at a time.

constexpr size_t kBlock = 1024;

template <class T>
void widen(const Column& column, size_t begin, size_t count, double* values) {
  const char* place = column.data + i64(begin) * column.stride;
  const auto [stride, scale, offset] = std::tuple(column.stride, column.scale, column.offset);
  const auto read = [=](size_t i) {
    T value;
    std::memcpy(&value, place + i64(i) * stride, sizeof value);  // a file's records are not aligned
    return double(value);
  };
  if (column.scaled)
    for (size_t i = 0; i < count; ++i) values[i] = read(i) * scale + offset;
  else
    for (size_t i = 0; i < count; ++i) values[i] = read(i);
}

// Every rule is written for doubles, which hold all these types exactly.
inline void read_block(const Column& column, size_t begin, size_t count, double* values) {
  switch (column.type) {
    case 'b': return widen<std::int8_t>(column, begin, count, values);
    case 'B': return widen<u8>(column, begin, count, values);
    case 'h': return widen<std::int16_t>(column, begin, count, values);
    case 'H': return widen<u16>(column, begin, count, values);
    case 'i': return widen<i32>(column, begin, count, values);
    case 'I': return widen<u32>(column, begin, count, values);
    case 'f': return widen<float>(column, begin, count, values);
    default: return widen<double>(column, begin, count, values);
  }
}
