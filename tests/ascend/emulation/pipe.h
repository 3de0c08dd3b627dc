// How a kernel gets its on-chip buffers, and orders its pipelines. Here every call finishes at once, so
// queues and flags order nothing. They object where the chip would wait for ever.
#pragma once

#include <deque>
#include <list>

#include "tensors.h"

enum pipe_t { PIPE_V, PIPE_ALL };
using event_t = int;
inline void pipe_barrier(pipe_t) {}

namespace AscendC {

enum class TPosition { VECIN, VECOUT, VECCALC };
using QuePosition = TPosition;
using TEventID = int;
enum class HardEvent {
    S_V, S_MTE2, S_MTE3, V_MTE2, V_MTE3, MTE2_V, MTE2_S, MTE2_MTE3, MTE3_V, MTE3_S, MTE3_MTE2
};

template <TPosition>
struct TBuf {
    Buffer* buffer = nullptr;

    template <typename T>
    LocalTensor<T> Get() { return {buffer}; }
    template <typename T>
    LocalTensor<T> AllocTensor() { return {buffer}; }
};

struct Queue {
    std::vector<Buffer*> buffers;
    std::deque<Buffer*> queued;

    template <typename T>
    LocalTensor<T> AllocTensor() {
        for (Buffer* buffer : buffers) {
            if (buffer->in_use) continue;
            buffer->in_use = true;
            return {buffer};
        }
        chip::object("a queue has no free buffer");
    }

    template <typename T>
    void FreeTensor(const LocalTensor<T>& tensor) { tensor.buffer->in_use = false; }
    template <typename T>
    void EnQue(const LocalTensor<T>& tensor) { queued.push_back(tensor.buffer); }

    template <typename T = uint8_t>
    LocalTensor<T> DeQue() {
        chip::require(!queued.empty(), "a queue is empty");
        Buffer* first = queued.front();
        queued.pop_front();
        return {first};
    }
};

template <TPosition, int depth>
using TQue = Queue;
template <TPosition, TPosition, int depth>
using TQueBind = Queue;

class TPipe {
  public:
    template <TPosition position>
    void InitBuffer(TBuf<position>& holder, size_t bytes) { holder.buffer = take(bytes); }

    void InitBuffer(Queue& queue, int count, size_t bytes) {
        while (count--) queue.buffers.push_back(take(bytes));
    }

    void Destroy() {
        buffers_.clear();
        chip::core->bytes_taken = 0;
    }

    template <HardEvent>
    TEventID AllocEventID() { return 0; }
    template <HardEvent>
    static void ReleaseEventID(TEventID) {}

  private:
    Buffer* take(size_t bytes) {
        const size_t address = chip::core->bytes_taken, size = chip::round_up(bytes, chip::BLOCK_BYTES);
        chip::core->bytes_taken += size;
        if (chip::core->bytes_taken > chip::BUFFER_BYTES)
            chip::object("buffers of %zu bytes do not fit a core's 192 KiB", chip::core->bytes_taken);
        return &buffers_.emplace_back(Buffer{chip::Bytes(size, chip::JUNK), address});
    }

    std::list<Buffer> buffers_;
};

// The kernels use it only to release events, which no pipe keeps track of.
inline TPipe* GetTPipePtr() {
    static TPipe any;
    return &any;
}

template <HardEvent event>
void SetFlag(TEventID) { chip::core->raised_flags |= 1u << int(event); }

template <HardEvent event>
void WaitFlag(TEventID) {
    chip::require(chip::core->raised_flags >> int(event) & 1, "a core waits for a flag that is not set");
    chip::core->raised_flags ^= 1u << int(event);
}

template <pipe_t>
void PipeBarrier() {}

inline void SyncAll() { chip::barrier(); }

}  // namespace AscendC
