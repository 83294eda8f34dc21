// The C++ library against a real standing server in this process.
#include "client/client.h"

#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/file.h"
#include "base/random_id.h"
#include "base/socket.h"
#include "client/reconnect_pacer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "service/rpc/server.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::Duration kLong = absl::Minutes(2);

bool HasThreadNamed(const std::string& name) {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    // A thread that has just ended has no name.
    if (ReadFile(thread.path() / "comm").value_or("") == name + "\n") return true;
  }
  return false;
}

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { StartServer("127.0.0.1:0"); }
  void TearDown() override {
    server_.reset();
    std::filesystem::remove_all(directory_);
  }

  // With no address, where it listened before.
  void StartServer(const std::string& listen = "") {
    server_.reset();
    auto server = Server::Standing(StateDir::Make(directory_).value(), {.listen = listen});
    ASSERT_TRUE(server.ok()) << server.status();
    server_ = *std::move(server);
    ASSERT_TRUE(server_->Start().ok());
    ticket_ = server_->TcpTicket("127.0.0.1");
  }

  // The workers of one job, each on a connection of its own.
  std::vector<Client> PlacedWorkers(int count) {
    v1::RegisterRequest request;
    v1::Role& role = *request.mutable_shape()->add_roles();
    role.set_name("worker");
    role.set_count(count);
    request.mutable_offer()->add_slots()->set_port(7000);
    std::vector<Client> workers;
    for (int i = 0; i < count; ++i) {
      workers.emplace_back(ticket_, Caller{.job = "j", .patience = kLong});
      EXPECT_TRUE(workers.back().Register(request).ok());
    }
    for (Client& worker : workers) EXPECT_TRUE(worker.AwaitPlacement(kLong).ok());
    return workers;
  }

  const std::string directory_ = testing::TempDir() + "muster-client-" + RandomId(4);
  std::unique_ptr<Server> server_;
  Ticket ticket_;
};

TEST_F(ClientTest, RegisteredTasksMeetAndEndTheJob) {
  const std::vector<Client> workers = PlacedWorkers(2);
  EXPECT_EQ(workers[0].Spec()->spec().roles(0).addresses_size(), 2);
  std::jthread other([&] { EXPECT_TRUE(workers[1].Barrier("b", kLong).ok()); });
  EXPECT_TRUE(workers[0].Barrier("b", kLong).ok());
  other.join();
  EXPECT_TRUE(workers[1].Leave(7, "broken").ok());
  EXPECT_EQ(workers[0].AwaitEnd()->verdict().exit_code(), 7);
  EXPECT_TRUE(absl::IsAborted(workers[0].Wait("never").status()));
  EXPECT_TRUE(workers[0].Remove().ok());
  EXPECT_TRUE(workers[0].ListJobs()->empty());
}

TEST_F(ClientTest, StacksNamesThePickedTasksThatHaveNoAgent) {
  const std::vector<Client> workers = PlacedWorkers(2);
  v1::GetStacksRequest request;
  EXPECT_EQ(workers[0].Stacks(request).value().unread_size(), 2);
  *request.mutable_tasks() = ParseSelector("worker:1").value();
  const v1::Stacks stacks = workers[0].Stacks(request).value();
  ASSERT_EQ(stacks.unread_size(), 1);
  EXPECT_EQ(stacks.unread(0).tasks(), "worker:1");
  EXPECT_EQ(stacks.unread(0).reason(), "it runs without an agent");
  request.set_sample_s(-1);
  EXPECT_TRUE(absl::IsOutOfRange(workers[0].Stacks(request).status()));
}

TEST_F(ClientTest, ThreadsShareAConnection) {
  const Client client = PlacedWorkers(1)[0];
  v1::Change add;
  add.set_key("n");
  add.set_op(v1::Change::ADD);
  add.set_amount(1);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 25; ++i) EXPECT_TRUE(client.Broadcast({add}).ok());
    });
  }
  threads.clear();
  EXPECT_EQ(client.Wait("n").value(), "100");
}

TEST_F(ClientTest, AWatchResumesAfterARestartWithNoGapOrRepeat) {
  const Client client = PlacedWorkers(1)[0];
  ASSERT_TRUE(client.Broadcast("w/a", "").ok());
  absl::Notification watching;
  std::vector<std::string> seen;
  std::jthread watcher([&] {
    const absl::Status status = client.Watch("w/", [&](const v1::Entry& entry) {
      if (seen.empty()) watching.Notify();
      seen.push_back(entry.key());
      return entry.key() != "w/b";
    });
    EXPECT_TRUE(status.ok()) << status;
  });
  watching.WaitForNotification();
  StartServer();
  ASSERT_TRUE(client.Broadcast("w/b", "").ok());
  watcher.join();
  EXPECT_THAT(seen, ElementsAre("w/a", "w/b"));
}

TEST_F(ClientTest, CancelEndsAStreamFromAnyThreadAtAnyTime) {
  const Client client = PlacedWorkers(1)[0];
  for (int reads_before = 0; reads_before < 2; ++reads_before) {
    const auto stream = client.connection()->Open(rpc::kWatchJob);
    v1::JobStatus status;
    if (reads_before > 0) {
      EXPECT_TRUE(stream->Write(v1::WatchJobRequest()) && stream->Read(status));
    }
    const std::jthread canceller([&] { stream->Cancel(); });
    EXPECT_FALSE(stream->Read(status));
    EXPECT_TRUE(absl::IsCancelled(stream->Finish()));
    EXPECT_FALSE(stream->Write(v1::WatchJobRequest()));
  }
}

TEST_F(ClientTest, CloseEndsBlockedAndLaterCallsOfThatConnectionOnly) {
  const std::vector<Client> workers = PlacedWorkers(2);
  const Client& client = workers[0];
  absl::Notification watching;
  std::jthread waiter([&] { EXPECT_TRUE(absl::IsCancelled(client.Wait("never").status())); });
  std::jthread watcher([&] {
    const auto end = client.AwaitEnd([&](const v1::JobStatus&) {
      if (!watching.HasBeenNotified()) watching.Notify();
    });
    EXPECT_TRUE(absl::IsCancelled(end.status())) << end.status();
  });
  watching.WaitForNotification();
  const auto unstarted = client.connection()->Open(rpc::kWatchJob);
  client.connection()->Close();
  waiter.join();
  watcher.join();

  EXPECT_FALSE(unstarted->Write(v1::WatchJobRequest()));
  EXPECT_TRUE(absl::IsCancelled(unstarted->Finish()));
  EXPECT_TRUE(absl::IsCancelled(client.GetJob().status()));
  EXPECT_TRUE(absl::IsCancelled(client.connection()->Sleep(absl::InfiniteDuration())));
  EXPECT_TRUE(workers[1].GetJob().ok());
}

TEST_F(ClientTest, CloseEndsTheWaitForAServerAtAnyMoment) {
  server_.reset();
  // The first refuses connections. The second takes them, and never answers.
  const Fd silent = Listen(Bind(SocketAddress::Parse("127.0.0.1:0").value(), false)).value();
  Ticket unanswered = ticket_;
  unanswered.address = JoinHostPort("127.0.0.1", SocketAddress::Of(silent).ToHostPort().port);
  for (const Ticket& ticket : {ticket_, unanswered}) {
    for (const int delay_ms : {0, 1, 5, 30}) {
      const Client client(ticket, {.patience = Client::kForever});
      const std::jthread caller([&] { EXPECT_TRUE(absl::IsCancelled(client.GetJob().status())); });
      const std::jthread reader(
          [&] { EXPECT_TRUE(absl::IsCancelled(client.AwaitEnd().status())); });
      EXPECT_TRUE(client.connection()->Sleep(absl::Milliseconds(delay_ms)).ok());
      client.connection()->Close();
    }
  }
}

TEST_F(ClientTest, AfterARefusalAnAgentOfALargeJobAwaitsItsTurn) {
  v1::AgentOrder order;
  order.mutable_registered()->set_heartbeat_s(3600);
  order.mutable_wanted()->mutable_placement()->set_num_nodes(1'000'000'000);
  server_.reset();
  // The turn is random, so it looks for one that comes after the end of the test.
  for (int tries = 0; tries < 100; ++tries) {
    const Client client(ticket_, {.patience = absl::ZeroDuration()});
    ReconnectPacer pacer(*client.connection());
    pacer.OrderReceived(order);
    EXPECT_LE(pacer.NextPause(), Backoff::kLongest);
    const absl::Status refusal = client.ListJobs().status();
    ASSERT_THAT(std::string(refusal.message()), HasSubstr("Connection refused"));
    const absl::Duration pause = pacer.NextPause();
    ASSERT_LE(pause, absl::Hours(3));
    if (pause < absl::Hours(1)) continue;

    StartServer();
    EXPECT_EQ(client.ListJobs().status(), refusal);
    EXPECT_TRUE(Client(ticket_).ListJobs().ok());
    return;
  }
  FAIL() << "no refusal was followed by a long pause";
}

TEST_F(ClientTest, IoThreadsTakeOverManyControlStreamsAndGiveThemBack) {
  constexpr int kAgents = 4100;
  const Client client(ticket_, {.job = "j", .patience = kLong});
  v1::AgentReport first;
  v1::RegisterRequest& registration = *first.mutable_register_();
  registration.set_job("j");
  registration.mutable_policy()->set_heartbeat_timeout_s(3600);
  registration.mutable_offer()->add_slots()->set_port(7000);
  v1::Role& role = *registration.mutable_shape()->add_roles();
  role.set_name("worker");
  role.set_count(kAgents + 1);

  std::vector<std::unique_ptr<Stream<v1::AgentReport, v1::AgentOrder>>> streams;
  const auto exchange = [&](v1::AgentReport report, int64_t serial) {
    report.set_serial(serial);
    for (size_t i = 0; i < streams.size(); ++i) {
      if (report.has_register_()) report.mutable_register_()->set_agent_id(absl::StrCat(i));
      ASSERT_TRUE(streams[i]->Write(report));
    }
    for (const auto& stream : streams) {
      for (v1::AgentOrder order; order.acknowledged() < serial;) {
        ASSERT_TRUE(stream->Read(order)) << stream->Finish();
      }
    }
  };
  for (int round = 0; round < 2; ++round) {
    while (streams.size() < kAgents) streams.push_back(client.connection()->Open(rpc::kControl));
    exchange(first, 1);
    exchange({}, 2);
    EXPECT_TRUE(HasThreadNamed("server-poller"));
    EXPECT_EQ(client.GetJob().value().hosts_size(), kAgents);
    streams.resize(10);
    exchange({}, 3);
    streams.clear();
  }
}

TEST_F(ClientTest, AMissingServerIsNamedByCallsAndStreams) {
  server_.reset();
  const Client client(ticket_, {.patience = absl::ZeroDuration()});
  for (const absl::Status& status : {client.GetJob().status(), client.AwaitEnd().status()}) {
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(ticket_.address));
  }
}

}  // namespace
}  // namespace muster
