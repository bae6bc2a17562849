// Rows of bools into rows of bits.
#include "../backend.h"
#include "threads.h"

namespace lgn {

void pack(int, const uint8_t* bits, int64_t wires, int64_t batch, Packed* packed) {
  const int64_t words = row_length<Packed>(batch);
  in_parallel(wires, batch / 4, [&](int64_t begin, int64_t end) {
    for (int64_t wire = begin; wire < end; ++wire) {
      for (int64_t word = 0; word < words; ++word) {
        const uint8_t* from = bits + wire * batch + 32 * word;
        uint64_t octets[4] = {};
        if (32 * word + 32 <= batch)
          memcpy(octets, from, 32);
        else
          memcpy(octets, from, batch % 32);
        uint32_t result = 0;
        // The product moves the low bit of each of 8 bytes into the top byte.
        for (int i = 0; i < 4; ++i) result |= uint32_t(octets[i] * 0x0102040810204080u >> 56) << (8 * i);
        packed[wire * words + word].bits = result;
      }
    }
  });
}

}  // namespace lgn
