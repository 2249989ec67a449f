// The Toom-Cook algorithms F(m, r), which give m outputs of a filter of r taps from m + r - 1 products:
//   y = A^T [(G g) * (B^T d)]
// All three matrices follow from the interpolation points. Those are pairs +p and -p, so that the transforms share
// their even and odd halves; then 0, if the count is even; and last infinity.
#pragma once

#include <array>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

class ToomCook {
 public:
  static constexpr int kFewestPoints = 3;

  using Row = std::array<double, kMostPoints>;

  constexpr explicit ToomCook(int points) : points_(points) {}

  constexpr int pairs() const { return (points_ - 1) / 2; }
  constexpr bool has_zero() const { return points_ % 2 == 0; }

  // The finite points, by index: +p0, -p0, +p1, -p1, ..., 0.
  constexpr double Point(int index) const {
    // Among the multiples of 1/8, whose powers float32 holds exactly, these have the least ErrorGrowth.
    constexpr std::array<std::array<double, 3>, kMostPoints + 1> kPairs = {
        {{}, {}, {}, {1}, {1}, {0.375, 1.25}, {0.75, 1.375}, {0.25, 0.875, 1.75}, {0.5, 1, 2}}};
    if (index >= 2 * pairs()) return 0;
    return index % 2 == 0 ? kPairs[points_][index / 2] : -kPairs[points_][index / 2];
  }

  // The coefficients, lowest first, of the product of (x - p) over the finite points but those in [skip, skip + count).
  // Without one point it is that point's row of B^T, and without none it is infinity's.
  constexpr Row Product(int skip, int count) const {
    Row product = {1};
    for (int index = 0; index < points_ - 1; ++index) {
      if (index >= skip && index < skip + count) continue;
      for (int power = kMostPoints - 1; power >= 0; --power) {
        product[power] = (power > 0 ? product[power - 1] : 0) - Point(index) * product[power];
      }
    }
    return product;
  }

  // Powers of a point: its column of A^T for `count` outputs.
  constexpr Row Powers(int index, int count) const {
    Row row = {};
    if (index == points_ - 1) {
      row[count - 1] = 1;
    } else {
      for (int power = 0; power < count; ++power) row[power] = power == 0 ? 1 : row[power - 1] * Point(index);
    }
    return row;
  }

  // A point's row of G.
  constexpr Row FilterRow(int index, int taps) const {
    Row row = Powers(index, taps);
    for (int other = 0; other < points_ - 1 && index < points_ - 1; ++other) {
      for (double& entry : row) entry /= other == index ? 1 : Point(index) - Point(other);
    }
    return row;
  }

  // The square of the factor by which rounding errors of the worst output exceed those of a direct sum.
  constexpr double ErrorGrowth(int outputs) const {
    const int taps = points_ - outputs + 1;
    double worst = 0;
    for (int output = 0; output < outputs; ++output) {
      double sum = 0;
      for (int index = 0; index < points_; ++index) {
        const double weight = Powers(index, outputs)[output];
        sum += weight * weight * Norm(Product(index, 1)) * Norm(FilterRow(index, taps));
      }
      worst = sum > worst ? sum : worst;
    }
    return worst / taps;
  }

 private:
  static constexpr double Norm(const Row& row) {
    double sum = 0;
    for (const double entry : row) sum += entry * entry;
    return sum;
  }

  int points_;
};

}  // namespace ortlite::cpu
