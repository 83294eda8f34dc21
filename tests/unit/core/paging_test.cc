#include <map>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/core/test_server.h"

namespace muster {
namespace {

// A durable core whose cache holds only a few large values, with a disk and readers that take their
// time.
class Paging : public testing::Test {
 protected:
  static constexpr MemoryBudget kBudget = {.total = 2 * kMiB};

  void Register(const std::string& job) {
    v1::RegisterRequest agent;
    agent.set_job(job);
    agent.set_agent_id("agent of " + job);
    agent.mutable_shape()->add_roles()->set_name("worker");
    agent.mutable_shape()->mutable_roles(0)->set_count(1);
    agent.mutable_policy()->set_heartbeat_timeout_s(1e6);
    agent.mutable_offer()->add_slots();
    const CallId call = server_.NewCall();
    server_.core().Handle({.id = call}, agent);
    Take<v1::RegisterResponse>(call);
  }

  template <typename Request>
  CallId Start(const std::string& job, Request request) {
    request.set_job(job);
    const CallId call = server_.NewCall();
    server_.core().Handle({.id = call}, std::move(request));
    return call;
  }

  CallId Change(const std::string& job, const std::string& key, v1::Change::Op op,
                const std::string& value, const std::string& expected = "") {
    v1::BroadcastRequest request;
    v1::Change& change = *request.add_changes();
    change.set_key(key);
    change.set_op(op);
    change.set_value(value);
    change.set_expected(expected);
    return Start(job, request);
  }

  CallId Wait(const std::string& job, const std::string& key) {
    v1::WaitRequest request;
    request.add_keys(key);
    return Start(job, request);
  }

  // Takes the effects. The replies stay unwritten, and so keep their memory, until Take().
  bool Collect() {
    Effects effects = server_.TakeRawEffects();
    server_.core().CheckInvariants();
    reads_.insert(reads_.end(), effects.reads.begin(), effects.reads.end());
    for (Reply& reply : effects.replies) replies_[reply.call] = std::move(reply);
    return server_.has_uncommitted() || !reads_.empty();
  }

  void Settle() {
    while (Collect()) {
      while (server_.has_uncommitted()) server_.Commit();
      reads_served_ += std::ssize(reads_);
      for (const RowRead& read : std::exchange(reads_, {})) server_.Serve(read);
    }
  }

  template <typename Response>
  Response Take(CallId call) {
    Settle();
    const auto node = replies_.extract(call);
    CHECK(node) << "call " << call << " has no reply";
    const Reply& reply = node.mapped();
    EXPECT_TRUE(reply.status.ok()) << reply.status;
    Response response;
    EXPECT_TRUE(response.ParseFromString(reply.message.value_or("") + std::string(reply.shared)));
    if (!reply.last) server_.core().Drained(call);
    return response;
  }

  void Set(const std::string& job, const std::string& key, const std::string& value) {
    Take<v1::BroadcastResponse>(Change(job, key, v1::Change::SET, value));
  }

  void Restart() {
    server_.Crash();
    server_.Start();
  }

  TestServer server_{/*durable=*/true, kBudget};
  std::map<CallId, Reply> replies_;
  std::vector<RowRead> reads_;
  int64_t reads_served_ = 0;
};

TEST_F(Paging, KeysAgreeWithAMapThoughTheyDoNotFit) {
  Register("j");
  std::mt19937 random(1);
  std::map<std::string, std::string> model;
  for (int step = 0; step < 1500; ++step) {
    const std::string key = absl::StrCat(random() % 30);
    const auto op = std::to_array({v1::Change::SET, v1::Change::APPEND, v1::Change::APPEND,
                                   v1::Change::COMPARE_AND_SET, v1::Change::DELETE})[random() % 5];
    const size_t most =
        std::to_array({10, 6000, op == v1::Change::APPEND ? 10 : 300'000})[random() % 3];
    const std::string value(random() % most, static_cast<char>('a' + step % 26));
    const bool exists = model.contains(key);
    const std::string before = exists ? model[key] : "";
    const bool equal = random() % 2 == 0;
    // This one may still wait for the disk when the change comes, and then sees either value.
    const CallId early = exists && op != v1::Change::DELETE ? Wait("j", key) : 0;
    Collect();
    const CallId change = Change("j", key, op, value, equal ? before : before + "?");
    if (op == v1::Change::DELETE) model.erase(key);
    if (op == v1::Change::APPEND) model[key] += value;
    if (op == v1::Change::SET || (op == v1::Change::COMPARE_AND_SET && exists && equal)) {
      model[key] = value;
    }
    if (early != 0) {
      const std::string seen = Take<v1::WaitResponse>(early).values(0);
      ASSERT_TRUE(seen == before || seen == model[key]) << step;
    }
    const auto outcome = Take<v1::BroadcastResponse>(change).outcomes(0);
    ASSERT_TRUE(outcome.applied() || outcome.current() == before) << step;
    if (step % 100 == 99) Restart();
  }
  EXPECT_GT(reads_served_, 100);

  const CallId watch = Start("j", v1::WatchRequest());
  std::map<std::string, std::string> watched;
  while (watched.size() < model.size()) {
    const auto response = Take<v1::WatchResponse>(watch);
    for (const v1::Entry& entry : response.entries()) watched[entry.key()] = entry.value();
  }
  EXPECT_TRUE(watched == model);
}

TEST_F(Paging, WaitersShareOneCopyOfAValue) {
  Register("j");
  const CallId first = Wait("j", "k");
  const CallId second = Wait("j", "k");
  Set("j", "k", std::string(200'000, 'x'));
  const auto last_byte = [&](CallId call) {
    absl::string_view last_chunk;
    for (const absl::string_view chunk : replies_.at(call).shared.Chunks()) last_chunk = chunk;
    return &last_chunk.back();
  };
  EXPECT_EQ(static_cast<const void*>(last_byte(first)), last_byte(second));
}

TEST_F(Paging, JobsTakeTurnsForRoomAndSmallAnswersNeverWait) {
  const std::string value(400'000, 'x');
  for (const char* job : {"greedy", "modest"}) Register(job);
  for (int key = 0; key < 8; ++key) Set("greedy", absl::StrCat(key), value);
  Set("modest", "large", value);
  Set("modest", "small", "x");
  Restart();

  std::vector<CallId> greedy(8);
  for (int key = 0; key < 8; ++key) greedy[key] = Wait("greedy", absl::StrCat(key));
  const CallId modest = Wait("modest", "large");
  EXPECT_EQ(Take<v1::WaitResponse>(Wait("modest", "small")).values(0), "x");
  EXPECT_EQ(replies_.size(), 1);
  EXPECT_TRUE(server_.core().IsStarved());
  server_.core().Cancel(greedy[3]);
  for (const CallId call : {greedy[0], modest, greedy[1], greedy[2], greedy[4]}) {
    EXPECT_TRUE(Take<v1::WaitResponse>(call).values(0) == value);
  }
}

TEST_F(Paging, AnEndedJobLeavesMemoryAndComesBackOnDemand) {
  Register("j");
  Set("j", "k", "value");
  v1::LeaveRequest leave;
  leave.set_agent_id("agent of j");
  Take<v1::LeaveResponse>(Start("j", leave));
  for (const bool by_restart : {false, true}) {
    server_.SetTime(server_.now() + absl::Minutes(2));
    if (by_restart) Restart();
    reads_served_ = 0;
    v1::GetJobRequest brief;
    brief.set_brief(true);
    EXPECT_TRUE(Take<v1::JobStatus>(Start("j", brief)).has_verdict());
    EXPECT_EQ(reads_served_, 0);
    EXPECT_EQ(Take<v1::JobStatus>(Start("j", v1::GetJobRequest())).tasks_size(), 1);
    EXPECT_EQ(reads_served_, 1);
    EXPECT_EQ(Take<v1::WaitResponse>(Wait("j", "k")).values(0), "value");
    EXPECT_EQ(reads_served_, 2);
  }
}

TEST_F(Paging, AValueThatCannotBeReadFailsOnlyItsCalls) {
  Register("j");
  Set("j", "k", std::string(100'000, 'x'));
  Restart();
  const CallId call = Wait("j", "k");
  Collect();
  server_.core().Loaded(std::exchange(reads_, {}).at(0).id, absl::DataLossError("damaged"));
  Settle();
  EXPECT_TRUE(absl::IsDataLoss(replies_.at(call).status));
  EXPECT_EQ(Take<v1::WaitResponse>(Wait("j", "k")).values(0).size(), 100'000);
}

}  // namespace
}  // namespace muster
