// The hash behind every random draw in native code.
#pragma once

#include "lanes.h"

namespace lgn {

// The finaliser of MurmurHash3.
template <class U>
LGN_INLINE U scramble(U x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

}  // namespace lgn
