// A real LogStore on a scratch directory, behind a few blocking verbs.
#pragma once

#include <future>
#include <map>
#include <memory>
#include <optional>

#include "google/protobuf/text_format.h"
#include "proto/compression/log_compression.h"
#include "proto/log_request.h"
#include "service/logs/log_store.h"
#include "tests/unit/logs/chunks.h"

namespace muster {

class StoreTest : public testing::Test {
 protected:
  // What a reader got.
  struct Got {
    void Add(const v1::ReadLogsResponse& response) {
      for (v1::LogChunk chunk : response.chunks()) {
        if (chunk.uncompressed_size() != 0) ++compressed_chunks;
        DecompressChunk(chunk).IgnoreError();  // It leaves a gap.
        if (chunk.dropped() > 0) text += "<" + std::to_string(chunk.dropped()) + ">";
        text += chunk.data();
        streams[{chunk.task().index(), chunk.stream()}] += chunk.data();
        dropped += chunk.dropped();
      }
      warnings += response.warnings_size();
      cursor = response.cursor();
      end = response.end();
    }
    // All the data in order, with "<N>" for a gap.
    std::string text;
    std::map<std::pair<int, int>, std::string> streams;
    int64_t dropped = 0;
    int compressed_chunks = 0;
    int warnings = 0;
    std::string cursor;
    bool end = false;
  };

  StoreTest() {
    job_.set_id("job");
    job_.set_phase(v1::JobStatus::RUNNING);
    job_.mutable_shape()->add_roles()->set_name("worker");
    job_.mutable_shape()->mutable_roles(0)->set_count(20000);
    Restart();
    store_->Create(job_.id());
  }

  // As after kill -9: the store writes nothing on its way out.
  void Restart(bool read_only = false) {
    store_.reset();
    store_.emplace(
        LogStore::Options{.path = [this](const std::string&) { return path_; },
                          .read_only = read_only,
                          .notify = [this](const std::string&,
                                           const std::string& text) { notices_.push_back(text); }});
  }

  void Send(const std::vector<v1::LogChunk>& chunks, const std::string& host = "n1") {
    v1::UploadLogsRequest request;
    request.set_host(host);
    request.mutable_chunks()->Add(chunks.begin(), chunks.end());
    const auto done = std::make_shared<std::promise<void>>();
    ASSERT_TRUE(store_->Upload(job_)->Append(request, [done] { done->set_value(); }).ok());
    done->get_future().wait();
  }

  // The stream's next chunk.
  v1::LogChunk Next(int index, absl::string_view data, v1::LogChunk::Stream stream = kOut) {
    v1::LogChunk chunk = Chunk(index, data, 0, stream);
    chunk.set_attempt(job_.attempt());
    chunk.set_time(time_);
    int64_t& offset = offsets_[StreamKey(chunk)];
    chunk.set_offset(offset);
    offset += std::ssize(data);
    return chunk;
  }
  static v1::LogChunk Compressed(v1::LogChunk chunk) {
    CompressChunk(chunk);
    return chunk;
  }
  void Print(int index, absl::string_view data, v1::LogChunk::Stream stream = kOut) {
    Send({Next(index, data, stream)});
  }

  void End() {
    job_.set_phase(v1::JobStatus::ENDED);
    const auto done = std::make_shared<std::promise<void>>();
    store_->End(job_.id(), [done] { done->set_value(); });
    done->get_future().wait();
  }

  // `request` is in the text format.
  absl::StatusOr<std::shared_ptr<LogReader>> Open(const std::string& request,
                                                  const std::string& cursor = "") {
    v1::ReadLogsRequest parsed;
    CHECK(google::protobuf::TextFormat::ParseFromString(request, &parsed));
    parsed.set_cursor(cursor);
    return store_->Read(job_, parsed);
  }

  static std::future<absl::StatusOr<v1::ReadLogsResponse>> Ask(LogReader& reader) {
    const auto answer = std::make_shared<std::promise<absl::StatusOr<v1::ReadLogsResponse>>>();
    reader.Next([answer](auto response) { answer->set_value(std::move(response)); });
    return answer->get_future();
  }
  static void Pull(LogReader& reader, Got& got) { got.Add(Ask(reader).get().value()); }
  static void Drain(LogReader& reader, Got& got) {
    while (!got.end) Pull(reader, got);
  }

  Got Read(const std::string& request = "") {
    Got got;
    Drain(*Open(request).value(), got);
    return got;
  }

  ScratchDirectory scratch_;
  std::string path_ = scratch_ / "job/log";
  v1::JobStatus job_;
  double time_ = 100;
  std::map<StreamKey, int64_t> offsets_;
  std::vector<std::string> notices_;
  std::optional<LogStore> store_;
};

}  // namespace muster
