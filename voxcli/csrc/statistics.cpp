// A voxel has few points, so these loops gain nothing from vectors, and one version serves every instruction set.
#include "statistics.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace voxcli {
namespace {

using Kind = Statistic::Kind;
using std::size_t;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr size_t kFew = 24;  // up to here, an insertion sort beats the library's

bool is_by_rank(Kind kind) { return kind >= Kind::median; }

// One voxel's values of one field.
class Values {
 public:
  Values(double* begin, size_t count) : begin_(begin), end_(begin + count), count_(count) {}

  double in_order(Kind kind) const {
    switch (kind) {
      case Kind::sum: return sum([](double value) { return value; });
      case Kind::mean: return sum([](double value) { return value; }) / double(count_);
      case Kind::min: return extreme([](double one, double other) { return std::min(one, other); });
      case Kind::max: return extreme([](double one, double other) { return std::max(one, other); });
      case Kind::prod: return std::accumulate(begin_, end_, 1.0, std::multiplies<>()) + 0.0;
      case Kind::first: return *begin_;
      case Kind::last: return end_[-1];
      default: return deviation();
    }
  }

  // Ends the input order. Without `sorts`, many values are only selected from, which is enough for a few ranks.
  void prepare_ranks(bool sorts) {
    end_ = std::remove_if(begin_, end_, [](double value) { return value != value; });
    sorted_ = sorts || count_ <= kFew;
    if (count_ > kFew) {
      if (sorted_) std::sort(begin_, end_);
      return;
    }
    for (double* next = begin_ + 1; next < end_; ++next) {
      const double value = *next;
      double* place = next;
      for (; place > begin_ && value < place[-1]; --place) *place = place[-1];
      *place = value;
    }
  }

  double by_rank(const Statistic& statistic) {
    if (statistic.kind == Kind::mode) return mode();
    if (nans()) return kNan;
    const double place = double(count_ - 1) * statistic.share;
    const size_t rank = size_t(place);
    const double part = place - double(rank);
    if (!sorted_) std::nth_element(begin_, begin_ + rank, end_);
    const double low = begin_[rank];
    if (part == 0) return low;
    const double high = sorted_ ? begin_[rank + 1] : *std::min_element(begin_ + rank + 1, end_);
    if (low == high) return low;
    if (statistic.kind == Kind::median) return (low + high) / 2;
    return part < 0.5 ? low + (high - low) * part : high - (high - low) * (1 - part);
  }

 private:
  size_t nans() const { return count_ - size_t(end_ - begin_); }

  template <class Term>
  double sum(Term term) const {
    double total = 0;
    for (const double* value = begin_; value < end_; ++value) total += term(*value);
    return total;
  }

  template <class Choose>
  double extreme(Choose choose) const {
    double best = *begin_;
    bool any_nan = false;
    for (const double* value = begin_; value < end_; ++value) {
      best = choose(best, *value);
      any_nan |= *value != *value;
    }
    return any_nan ? kNan : best;
  }

  double deviation() const {
    const double first = *begin_, mean = sum([=](double value) { return value - first; }) / double(count_);
    const auto square = [=](double value) { return (value - first - mean) * (value - first - mean); };
    return std::sqrt(sum(square) / double(count_));
  }

  double mode() const {
    double best = kNan;
    size_t most = 0;
    for (const double *run = begin_, *run_end = run; run < end_; run = run_end) {
      while (run_end < end_ && *run_end == *run) ++run_end;
      if (size_t(run_end - run) > most) most = size_t(run_end - run), best = *run;
    }
    return nans() > most ? kNan : best;
  }

  double *begin_, *end_;
  size_t count_;
  bool sorted_ = false;
};

}  // namespace

template <class T>
void summarize_column(double* values, const std::int32_t* counts, size_t voxels, const std::vector<Statistic>& statistics,
                      size_t column, T* features) {
  std::vector<size_t> in_order, by_rank;  // places among the statistics
  bool has_mode = false;
  for (size_t place = 0; place < statistics.size(); ++place) {
    const Statistic& statistic = statistics[place];
    if (statistic.column != column || statistic.kind == Kind::count) continue;
    (is_by_rank(statistic.kind) ? by_rank : in_order).push_back(place);
    has_mode |= statistic.kind == Kind::mode;
  }
  const bool sorts = has_mode || by_rank.size() > 3;
  const auto stored = [](double value) { return value == value ? T(value) : std::numeric_limits<T>::quiet_NaN(); };
  for (size_t row = 0; row < voxels; values += counts[row++], features += statistics.size()) {
    Values own(values, size_t(counts[row]));
    for (const size_t place : in_order) features[place] = stored(own.in_order(statistics[place].kind));
    if (by_rank.empty()) continue;
    own.prepare_ranks(sorts);
    for (const size_t place : by_rank) features[place] = stored(own.by_rank(statistics[place]));
  }
}

template void summarize_column(double*, const std::int32_t*, size_t, const std::vector<Statistic>&, size_t, float*);
template void summarize_column(double*, const std::int32_t*, size_t, const std::vector<Statistic>&, size_t, double*);

}  // namespace voxcli
