// How the agent's other threads get its loop to take another turn.
#pragma once

#include <sys/eventfd.h>

#include "base/file.h"
#include "client/keeper/poller.h"

namespace muster {

class Wakeup {
 public:
  // Thread-safe.
  void Ring() const { eventfd_write(bell_.get(), 1); }

  void Watch(Poller& poller) const {
    poller.Watch(bell_.get(), POLLIN, [this] {
      eventfd_t rings = 0;
      eventfd_read(bell_.get(), &rings);
    });
  }

 private:
  const Fd bell_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
};

}  // namespace muster
