// Rows of bools into rows of bits: a warp's ballot is one word.
#include "launch.cuh"

namespace lgn {
namespace {

__global__ void pack_kernel(const uint8_t* bits, int64_t wires, int64_t batch, Packed* packed) {
  const int64_t words = row_length<Packed>(batch), number = start_thread() / kWarp;
  const int64_t wire = number / words, sample = number % words * kWarp + lane_number();
  if (wire >= wires) return;
  const uint32_t word = __ballot_sync(kWholeWarp, sample < batch && bits[wire * batch + sample]);
  if (lane_number() == 0) packed[number].bits = word;
}

}  // namespace

void pack(int device, const uint8_t* bits, int64_t wires, int64_t batch, Packed* packed) {
  launch(device, wires * row_length<Packed>(batch) * kWarp, pack_kernel, bits, wires, batch, packed);
}

}  // namespace lgn
