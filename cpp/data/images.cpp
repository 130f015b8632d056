#include "data/images.hpp"

#include "base/parallel.hpp"
#include "data/columns.hpp"

namespace sgfast {
namespace {

// One task's sums. Every table has a column for each row or column of A.
class ImageSums {
 public:
  ImageSums(const VectorView& weights, const Frame& frame, const Indices& places,
            const Matrix& directions)
      : squares(Matrix::Zero(directions.rows(), directions.rows())),
        crossed(Matrix::Zero(directions.rows(), is_whole(directions) ? 0 : directions.cols())),
        weights_(weights),
        frame_(frame),
        places_(places),
        directions_(directions) {}

  template <class Stored>
  void add(const Rows<Stored>& rows, Range block) {
    if constexpr (Rows<Stored>::kSparse) {
      images_.setZero(directions_.rows(), block.size());
      for_entries(rows, block, [&](Index place, Index i, double value) {
        images_.col(i) += value * directions_.col(place);
      });
      if (!is_whole(directions_)) {
        for_entries(rows, block, [&](Index place, Index i, double value) {
          crossed.col(place) += value * images_.col(i);
        });
      }
    } else {
      panel_.resize(directions_.cols(), block.size());
      for_entries(rows, block,
                  [&](Index place, Index i, double value) { panel_(place, i) = value; });
      if (is_whole(directions_)) {
        images_.noalias() = directions_.triangularView<Eigen::Lower>() * panel_;
      } else {
        images_.noalias() = directions_ * panel_;
        crossed.noalias() += images_ * panel_.transpose();
      }
    }
    squares.selfadjointView<Eigen::Lower>().rankUpdate(images_);
  }

  Matrix squares;
  Matrix crossed;

 private:
  static bool is_whole(const Matrix& directions) { return directions.rows() == directions.cols(); }

  // Calls body(place, row in the block, value) for the stored entries of sqrt(weights) A.
  template <class Stored, class Body>
  void for_entries(const Rows<Stored>& rows, Range block, Body body) const {
    const Index features = std::ssize(frame_.features);
    for (Index i = 0; i < block.size(); ++i) {
      const double root = std::sqrt(weights_[block.begin + i]);
      for_chosen(rows[block.begin + i], frame_.features, places_, [&](Index place, double value) {
        body(place, i, root * (value - frame_.shift[place]));
      });
      if (directions_.cols() > features) body(features, i, root);
    }
  }

  const VectorView& weights_;
  const Frame& frame_;
  const Indices& places_;
  const Matrix& directions_;
  Matrix panel_;
  Matrix images_;
};

}  // namespace

Matrix image_products(const Design& design, const VectorView& weights, const Frame& frame,
                      const Matrix& directions) {
  const Index count = directions.cols();
  const Indices places = places_of(frame.features, design.features());
  const Matrix transposed = directions.transpose();
  const int tasks = gram_tasks(design, design.work() * count, directions.size());
  std::vector<ImageSums> sums(tasks, {weights, frame, places, transposed});
  parallel(tasks, [&](int task) {
    const Range mine = share(design.rows(), task, tasks);
    design.visit([&](const auto& rows) {
      for (Index first = mine.begin; first < mine.end; first += kBlockRows) {
        checkpoint();
        sums[task].add(rows, {first, std::min(first + kBlockRows, mine.end)});
      }
    });
  });
  Matrix total = Matrix::Zero(count + sums[0].crossed.cols(), count);
  for (const ImageSums& part : sums) {
    total.topRows(count) += part.squares;
    total.bottomRows(part.crossed.cols()) += part.crossed.transpose();
  }
  return total;
}

}  // namespace sgfast
