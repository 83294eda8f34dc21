#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/event_loop.h"
#include "base/file.h"
#include "base/work_queue.h"
#include "client/agent/mpi/pmi_exchange.h"
#include "client/agent/mpi/pmi_host.h"
#include "client/agent/task/task_context.h"
#include "client/connection.h"

namespace muster {

// Makes an agent's ranked tasks part of one MPI world, if they call MPI_Init. It connects a PmiHost
// to a loopback port, and to the job's server. A port, unlike an inherited descriptor, survives any
// wrapper, and costs nothing until a task uses it.
//
// Use it from the loop's thread, which it never blocks. The calls to the server run on a thread of
// its own, so close the connection before destroying it.
class PmiServer {
 public:
  struct Hooks {
    // End a slot's command at once.
    std::function<void(const PmiAbort& abort)> abort_task;
    // The user should read the text.
    std::function<void(const std::string& text)> on_notice;
  };

  // The loop and the connection must outlive it.
  PmiServer(EventLoop& loop, Connection& connection, Hooks hooks);

  // Returns how a task that is about to start reaches this server, or nothing if the task takes no
  // part in MPI. The first task of an attempt ends the world of the last one.
  std::optional<PmiContact> Admit(const TaskContext& context);
  // The slot's command has ended. This corrects `exit` where MPI knows better.
  void ReviewExit(int slot, v1::Exit& exit);
  // Closes the port. No hook is called afterwards, until the next Admit().
  void EndWorld() { world_.reset(); }

 private:
  struct Socket {
    Fd fd;
    EventLoop::Subscription readable;
    // What has arrived of the next line.
    std::string input;
    // This is -1 until the client has given a task's id.
    int slot = -1;
  };
  // All that belongs to one attempt.
  struct World {
    int attempt;
    PmiHost host;
    // The thread shares this while it has a call to make.
    std::shared_ptr<PmiExchange> exchange;
    // The key is the slot. An id is random, so that no other user's process can pose as a rank.
    std::map<int, int> ids;
    int wrong_ids = 0;
    std::string open_mpi_advice;
    // This is the loopback port as HOST:PORT, or else why there is none.
    std::string address;
    Fd listener;
    EventLoop::Subscription accepting;
    std::list<Socket> sockets;
    EventLoop::Subscription slow_init;
  };

  void BeginWorld(const TaskContext& context);
  void Accept();
  void Read(Socket& socket);
  bool Receive(Socket& socket);
  bool Identify(Socket& socket, absl::string_view line);
  void Close(Socket& socket);
  void ApplyEffects();
  void WarnOfSlowInit();
  template <typename Call, typename Result>
  void CallServer(Call call, void (PmiHost::*answer)(const Result&));

  EventLoop& loop_;
  Connection& connection_;
  const Hooks hooks_;
  std::unique_ptr<World> world_;
  WorkQueue thread_;
};

}  // namespace muster
