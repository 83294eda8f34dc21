#pragma once

#include <functional>
#include <utility>

#include "service/core/runtime/context.h"

namespace muster {

// A part of an ended job that leaves memory when it is not needed.
class JobPage final : public Page {
 public:
  struct Content {
    RowRange rows;
    std::function<absl::Status(const JobRows& rows)> fill;
    // Returns false if the content is in use.
    std::function<bool()> drop;
  };

  JobPage(Pager& pager, int64_t size, Content content)
      : Page(pager, size), content_(std::move(content)) {}

 private:
  RowRange rows() const override { return content_.rows; }
  bool Drop() override { return content_.drop(); }
  absl::Status Fill(std::vector<Row> rows) override {
    JobRows job_rows;
    AddJobRows(std::move(rows), job_rows);
    return content_.fill(job_rows);
  }

  const Content content_;
};

}  // namespace muster
