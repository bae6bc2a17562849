/* Convolutions in exported C: a small program that runs at each position of a window.
 *
 * A run of the code LGN_WINDOW counts the runs of nodes that follow it and make up that program. Its operands are:
 *   the image's height and width; the window's rows and columns of positions, its two strides and its two paddings;
 *   the program's first slot, from which its own slot numbers count;
 *   a number of taps, each (dy, dx, count), and count times (the first slot of a channel, the slot to copy it to);
 *   a number of results, each (slot, kind, the first slot of the channel that it fills);
 *   the operands of the nodes.
 * A result's kind is 0 for the slot, 1 for its inverse, 2 for false and 3 for true. Padding reads as 0. */
#define LGN_DEFINE_WINDOW(name, word, nodes)                                                                           \
  static const lgn_index* name(const uint32_t* runs, uint32_t run_count, const lgn_index* at, word* slots) {           \
    const size_t height = LGN_READ(at[0]), width = LGN_READ(at[1]), rows = LGN_READ(at[2]), columns = LGN_READ(at[3]); \
    const lgn_index* const window = at;                                                                                \
    word* const own = slots + LGN_READ(at[8]);                                                                         \
    word flips[2];                                                                                                     \
    size_t position, left, count, row = 0, column = 0;                                                                 \
    memset(&flips[0], 0, sizeof(word));                                                                                \
    memset(&flips[1], 0xff, sizeof(word));                                                                             \
    for (position = 0; position < rows * columns; ++position) {                                                        \
      const size_t top = row * LGN_READ(window[4]) - LGN_READ(window[6]);                                              \
      const size_t start = column * LGN_READ(window[5]) - LGN_READ(window[7]);                                         \
      const lgn_index* result;                                                                                         \
      if (++column == columns) column = 0, ++row; /* some cores cannot divide */                                       \
      for (left = LGN_READ(window[9]), at = window + 10; left; --left) {                                               \
        /* Unsigned, so a place before the image wraps round to one far beyond it. */                                  \
        const size_t y = top + LGN_READ(at[0]), x = start + LGN_READ(at[1]);                                           \
        count = LGN_READ(at[2]), at += 3;                                                                              \
        if (y < height && x < width) {                                                                                 \
          const word* const image = slots + y * width + x;                                                             \
          for (; count; --count, at += 2) own[LGN_READ(at[1])] = image[LGN_READ(at[0])];                               \
        } else {                                                                                                       \
          for (; count; --count, at += 2) own[LGN_READ(at[1])] = flips[0];                                             \
        }                                                                                                              \
      }                                                                                                                \
      count = LGN_READ(*at), result = ++at, at += 3 * count;                                                           \
      for (left = 0; left < run_count; ++left)                                                                         \
        at = nodes(LGN_READ(runs[2 * left]), LGN_READ(runs[2 * left + 1]), at, own);                                   \
      for (; count; --count, result += 3)                                                                              \
        slots[LGN_READ(result[2]) + position] =                                                                        \
            (word)((LGN_READ(result[1]) < 2 ? own[LGN_READ(result[0])] : flips[0]) ^ flips[LGN_READ(result[1]) & 1]);  \
    }                                                                                                                  \
    return at;                                                                                                         \
  }
