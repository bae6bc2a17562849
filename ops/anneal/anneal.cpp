// Metropolis moves on the tables and wires of a small network of gates, each judged by the exact loss of the circuit.
// It is a plain shared library. lgn_lightning/refit/annealing.py lowers the temperature.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <new>
#include <random>
#include <vector>

namespace {

struct Gate {
  int32_t a, b, table;  // the inputs count through all signals: the input bits, then each layer's gates
};

// As in annealing.py.
struct Job {
  Gate* gates;
  const int32_t* starts;  // of the input bits and of each layer among the signals, and their end
  const uint64_t* bits;   // [input bit][word]
  const int32_t* labels;
  const double* weights;
  int64_t layers, rows, classes, moves, seed;
  double tau, price, temperature;
};

bool reads_both(int table) { return (table >> 2) != (table & 3) && (table >> 1 & 5) != (table & 5); }

class Search {
 public:
  explicit Search(const Job& job)
      : job_(job),
        words_((job.rows + 63) / 64),
        inputs_(job.starts[1]),
        voters_(job.starts[job.layers]),
        signals_(job.starts[job.layers + 1]),
        group_((signals_ - voters_) / job.classes),
        values_(signals_ * words_),
        is_changed_(signals_),
        votes_(job.rows * job.classes),
        losses_(job.rows),
        touched_(words_) {
    for (int behind = 0; behind <= group_; ++behind) odds_.push_back(std::exp(-behind / job.tau));
    std::copy_n(job.bits, inputs_ * words_, values_.begin());
    for (int32_t signal = inputs_; signal < signals_; ++signal) compute(signal);
    count_votes(1);
    for (int64_t row = 0; row < job.rows; ++row) losses_[row] = loss_of(row);
    forget();
  }

  void run() {
    std::mt19937_64 random(job_.seed);
    for (int64_t move = 0; move < job_.moves; ++move) {
      const int32_t signal = inputs_ + random() % (signals_ - inputs_);
      const int32_t* const start = std::upper_bound(job_.starts, job_.starts + job_.layers + 2, signal) - 1;
      Gate& gate = job_.gates[signal - inputs_];
      const Gate before = gate;
      const uint64_t kind = random() % 12;  // the table, either wire, or now and then a wire and the table
      if (kind < 4 || kind % 4 == 0) gate.table = random() % 16;
      if (kind >= 4) (kind < 8 ? gate.a : gate.b) = start[-1] + random() % (start[0] - start[-1]);
      const double allowed = -job_.temperature * std::log(double((random() >> 11) + 1) * 0x1p-53);
      const double price = job_.price * (reads_both(gate.table) - reads_both(before.table));
      if (!try_change(signal, start[1], allowed - price)) gate = before;
    }
  }

  double energy() const {
    double total = 0;
    for (double loss : losses_) total += loss;
    for (int32_t gate = 0; gate < signals_ - inputs_; ++gate) total += job_.price * reads_both(job_.gates[gate].table);
    return total;
  }

 private:
  // Keeps the change of a gate if the loss rises by less than `allowed`. `later` is where the next layer starts.
  bool try_change(int32_t signal, int32_t later, double allowed) {
    compute(signal);
    for (int32_t other = changed_.empty() ? signals_ : later; other < signals_; ++other) {
      const Gate& gate = job_.gates[other - inputs_];
      if (is_changed_[gate.a] | is_changed_[gate.b]) compute(other);
    }
    count_votes(1);
    double rise = 0;
    for (int64_t word = 0; word < words_; ++word) {
      for_each_row(word, touched_[word], [&](int64_t row) {
        fresh_.emplace_back(row, loss_of(row));
        rise += fresh_.back().second - losses_[row];
      });
    }
    const bool is_kept = rise < allowed;
    if (is_kept) {
      for (const auto& [row, loss] : fresh_) losses_[row] = loss;
    } else {
      count_votes(-1);
      for (size_t i = 0; i < changed_.size(); ++i) {
        for (int64_t word = 0; word < words_; ++word) values_[changed_[i] * words_ + word] ^= flips_[i * words_ + word];
      }
    }
    forget();
    return is_kept;
  }

  void compute(int32_t signal) {
    const Gate gate = job_.gates[signal - inputs_];
    const auto when = [&](int ab) { return -uint64_t(gate.table >> (3 - ab) & 1); };
    uint64_t any = 0;
    for (int64_t word = 0; word < words_; ++word) {
      const uint64_t a = values_[gate.a * words_ + word], b = values_[gate.b * words_ + word];
      const uint64_t value = (~a & ((~b & when(0)) | (b & when(1)))) | (a & ((~b & when(2)) | (b & when(3))));
      const uint64_t rows = word + 1 < words_ ? ~uint64_t(0) : ~uint64_t(0) >> (-job_.rows & 63);
      flips_.push_back((value ^ values_[signal * words_ + word]) & rows);
      values_[signal * words_ + word] ^= flips_.back(), any |= flips_.back();
    }
    if (any)
      changed_.push_back(signal), is_changed_[signal] = true;
    else
      flips_.resize(flips_.size() - words_);
  }

  // Follows the flips of the last layer, or with a `sign` of -1 takes that back.
  void count_votes(int sign) {
    for (size_t i = 0; i < changed_.size(); ++i) {
      if (changed_[i] < voters_) continue;
      int32_t* const votes = &votes_[(changed_[i] - voters_) / group_];
      for (int64_t word = 0; word < words_; ++word) {
        const uint64_t flips = flips_[i * words_ + word], value = values_[changed_[i] * words_ + word];
        touched_[word] |= flips;
        for_each_row(word, flips,
                     [&](int64_t row) { votes[row * job_.classes] += value >> row % 64 & 1 ? sign : -sign; });
      }
    }
  }

  double loss_of(int64_t row) const {
    const int32_t* const votes = &votes_[row * job_.classes];
    const int32_t most = *std::max_element(votes, votes + job_.classes);
    double total = 0;
    for (int64_t index = 0; index < job_.classes; ++index) total += odds_[most - votes[index]];
    return job_.weights[row] * (std::log(total) + (most - votes[job_.labels[row]]) / job_.tau);
  }

  void forget() {
    for (int32_t signal : changed_) is_changed_[signal] = false;
    changed_.clear(), flips_.clear(), fresh_.clear();
    std::fill(touched_.begin(), touched_.end(), 0);
  }

  template <class Body>
  static void for_each_row(int64_t word, uint64_t rows, Body body) {
    for (; rows; rows &= rows - 1) body(64 * word + __builtin_ctzll(rows));
  }

  const Job& job_;
  const int64_t words_;
  const int32_t inputs_, voters_, signals_, group_;
  std::vector<uint64_t> values_;
  std::vector<uint8_t> is_changed_;
  std::vector<int32_t> votes_;
  std::vector<double> losses_, odds_;
  // What the move at hand has done: the rows whose votes differ, and each changed signal with its flips.
  std::vector<uint64_t> touched_, flips_;
  std::vector<int32_t> changed_;
  std::vector<std::pair<int64_t, double>> fresh_;
};

}  // namespace

// Changes the job's gates. Returns their summed loss and price, or -1 if there is no memory.
extern "C" __attribute__((visibility("default"))) double lgn_anneal(const void* job) try {
  Search search(*static_cast<const Job*>(job));
  search.run();
  return search.energy();
} catch (const std::bad_alloc&) {
  return -1;
}
