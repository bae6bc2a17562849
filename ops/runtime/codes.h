/* The instructions of a compiled circuit, for the CPU's engine, the GPU's and exported C. Python reads this list too.
 *
 * A program is a list of runs, each a code and a count, that read their operands from one list.
 * A code under LGN_COUNT is 4 * outer + inner: gates with the operands (a, b, result) or (a, b, c, result). */
enum {
  LGN_COUNT = 24,          /* adds slots to the tally */
  LGN_COUNT_INVERTED = 25, /* adds their inverses */
  LGN_DOUBLE = 26,         /* multiplies the tally by 2, which is how votes get their weights */
  LGN_CLOSE = 27,          /* turns the tally into the next sum */
  LGN_WINDOW = 28,         /* a convolution: see windows.h */
  LGN_TABLE = 29           /* and the next three: lookup tables of 3 to 6 inputs */
};

#define LGN_INNER(word, code, a, b)         \
  ((code) % 4 == 0   ? (word)((a) & (b))    \
   : (code) % 4 == 1 ? (word)((a) & ~(b))   \
   : (code) % 4 == 2 ? (word)(~((a) | (b))) \
                     : (word)((a) ^ (b)))
#define LGN_OUTER(word, code, t, c)         \
  ((code) / 4 == 0   ? (word)(t)            \
   : (code) / 4 == 1 ? (word)((t) & (c))    \
   : (code) / 4 == 2 ? (word)((t) & ~(c))   \
   : (code) / 4 == 3 ? (word)(~(t) & (c))   \
   : (code) / 4 == 4 ? (word)(~((t) | (c))) \
                     : (word)((t) ^ (c)))
#define LGN_GATE_INPUTS(code) ((code) < 4 ? 2 : 3)

/* A table's operands are its inputs, its result, and its entries in pieces of 16 bits, the lowest first.
 * Entry c is the result where input i carries bit i of c. */
#define LGN_TABLE_INPUTS(code) ((code) - LGN_TABLE + 3)
#define LGN_TABLE_OPERANDS(inputs) ((inputs) + 1 + ((1 << (inputs)) + 15) / 16)
