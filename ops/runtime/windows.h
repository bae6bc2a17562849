/* Convolutions in exported C: a small program that runs at each position of a window.
 *
 * A run of the code LGN_WINDOW counts the runs of nodes that follow it and make up that program. Its operands are:
 *   the image's height and width; the window's rows and columns of positions, its two strides and its two paddings;
 *   the program's first slot, from which its own slot numbers count;
 *   a number of taps, each (dy, dx, count), and count times (the first slot of a channel, the slot to copy it to);
 *   a number of results, each (slot, kind, the first slot of the channel that it fills);
 *   the operands of the nodes.
 * A result's kind is 0 for the slot, 1 for its inverse, 2 for false and 3 for true. Padding reads as 0. */
#define LGN_DEFINE_WINDOW(name, word, nodes)                                                                      \
  static const lgn_index* name(const uint32_t* runs, uint32_t run_count, const lgn_index* at, word* slots) {      \
    const size_t height = at[0], width = at[1], rows = at[2], columns = at[3];                                    \
    const lgn_index* const window = at;                                                                           \
    word* const own = slots + at[8];                                                                              \
    word flips[2];                                                                                                \
    size_t position, left, count, row = 0, column = 0;                                                            \
    memset(&flips[0], 0, sizeof(word));                                                                           \
    memset(&flips[1], 0xff, sizeof(word));                                                                        \
    for (position = 0; position < rows * columns; ++position) {                                                   \
      const size_t top = row * window[4] - window[6];                                                             \
      const size_t start = column * window[5] - window[7];                                                        \
      const lgn_index* result;                                                                                    \
      if (++column == columns) column = 0, ++row; /* some cores cannot divide */                                  \
      for (left = window[9], at = window + 10; left; --left) {                                                    \
        /* Unsigned, so a place before the image wraps round to one far beyond it. */                             \
        const size_t y = top + at[0], x = start + at[1];                                                          \
        count = at[2], at += 3;                                                                                   \
        if (y < height && x < width) {                                                                            \
          const word* const image = slots + y * width + x;                                                        \
          for (; count; --count, at += 2) own[at[1]] = image[at[0]];                                              \
        } else {                                                                                                  \
          for (; count; --count, at += 2) own[at[1]] = flips[0];                                                  \
        }                                                                                                         \
      }                                                                                                           \
      count = *at++, result = at, at += 3 * count;                                                                \
      for (left = 0; left < run_count; ++left) at = nodes(runs[2 * left], runs[2 * left + 1], at, own);           \
      for (; count; --count, result += 3)                                                                         \
        slots[result[2] + position] = (word)((result[1] < 2 ? own[result[0]] : flips[0]) ^ flips[result[1] & 1]); \
    }                                                                                                             \
    return at;                                                                                                    \
  }
