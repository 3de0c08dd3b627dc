// A loop for writes whose addresses come from reads.
//
// With speculative store bypass off, as on many cloud machines, a read waits for the addresses of all earlier
// writes, so a plain loop runs at the latency of its reads. Doing four reads first waits once for all four.

// Calls write(i, read(i)) for every i below `count`, in order. No `read` may depend on an earlier `write`.
template <class Read, class Write>
VOXCLI_INLINE void staged(size_t count, Read read, Write write) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const auto first = read(i), second = read(i + 1), third = read(i + 2), fourth = read(i + 3);
    write(i, first);
    write(i + 1, second);
    write(i + 2, third);
    write(i + 3, fourth);
  }
  for (; i < count; ++i) write(i, read(i));
}
