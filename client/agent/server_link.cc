#include "client/agent/server_link.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "client/agent/host/network.h"
#include "client/backoff.h"

namespace muster {

ServerLink::ServerLink(Connection& connection, const Wakeup& wakeup, std::string server_address,
                       v1::RegisterRequest registration)
    : connection_(connection),
      wakeup_(wakeup),
      server_address_(std::move(server_address)),
      registration_(std::move(registration)) {
  std::thread([this] { Run(); }).detach();
}

void ServerLink::Send(v1::AgentReport news, bool acknowledge, const std::vector<int>& new_ports) {
  const std::lock_guard lock(mutex_);
  if (news.attempt() != head_.attempt()) {
    slots_.clear();
    unsent_slots_.clear();
  }
  for (v1::SlotReport& slot : *news.mutable_slots()) {
    slots_[slot.slot()] = std::move(*slot.mutable_state());
    unsent_slots_.insert(slot.slot());
  }
  news.clear_slots();
  if (news.proposal() == 0 && head_.proposal() != 0) {  // An answer that has yet to go out.
    news.set_proposal(head_.proposal());
    news.set_allocated_inventory(head_.release_inventory());
  }
  head_ = std::move(news);
  unsent_ = true;
  acknowledge_ |= acknowledge;
  if (!new_ports.empty()) {
    v1::Offer& offer = *registration_.mutable_offer();
    for (int i = 0; i < offer.slots_size(); ++i) offer.mutable_slots(i)->set_port(new_ports[i]);
    offer.set_master_port(new_ports.back());
    stream_over_ = reopen_ = true;
  }
  changed_.notify_one();
}

bool ServerLink::settled() const {
  const std::lock_guard lock(mutex_);
  return !acknowledge_ && sent_at_.empty();
}

std::vector<LinkEvent> ServerLink::TakeEvents() {
  const std::lock_guard lock(mutex_);
  return std::exchange(events_, {});
}

void ServerLink::Publish(LinkEvent event) {
  {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
  }
  wakeup_.Ring();
}

void ServerLink::Run() {
  for (Backoff backoff;; absl::SleepFor(backoff.Next())) {
    const double began = MonotonicSeconds();
    FindRoute();
    const auto stream = connection_.Open(rpc::kControl);
    if (ReadOrders(*stream)) return;
    Publish({.ended = stream->Finish()});
    if (absl::Seconds(MonotonicSeconds() - began) > Backoff::kLongest) backoff.Reset();
  }
}

void ServerLink::FindRoute() {
  if (registered_) return;
  const RouteEnds route = RouteToServer(server_address_);
  const std::lock_guard lock(mutex_);
  v1::Offer& offer = *registration_.mutable_offer();
  if (offer.host().empty()) offer.set_host(route.source);
  if (offer.server_host().empty()) offer.set_server_host(route.server);
}

bool ServerLink::ReadOrders(Stream<v1::AgentReport, v1::AgentOrder>& stream) {
  std::unique_lock lock(mutex_);
  stream_over_ = reopen_ = false;
  sent_at_.clear();
  acknowledge_ = true;
  for (const auto& [slot, state] : slots_) unsent_slots_.insert(slot);
  v1::AgentReport first = TakeReport();
  *first.mutable_register_() = registration_;
  lock.unlock();
  stream.Write(first);

  std::thread writer([&] { WriteReports(stream); });
  bool had_verdict = false;
  for (LinkEvent event; !had_verdict && stream.Read(event.order); event = {}) {
    const v1::AgentOrder& order = event.order;
    had_verdict = order.has_verdict() || order.registered().has_verdict();
    lock.lock();
    if (order.has_registered()) {
      registered_ = true;
      registration_.set_job(order.registered().job_id());
    }
    // Any order at all shows that the first report was heard.
    const auto unheard = sent_at_.upper_bound(std::max(order.acknowledged(), first.serial()));
    if (unheard != sent_at_.begin()) event.sent_at = std::prev(unheard)->second;
    sent_at_.erase(sent_at_.begin(), unheard);
    lock.unlock();
    Publish(std::move(event));
  }
  lock.lock();
  stream_over_ = true;
  lock.unlock();
  changed_.notify_one();
  writer.join();
  return had_verdict;
}

void ServerLink::WriteReports(Stream<v1::AgentReport, v1::AgentOrder>& stream) {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return unsent_ || stream_over_; });
    if (stream_over_) {
      if (std::exchange(reopen_, false)) stream.Cancel();
      return;
    }
    const v1::AgentReport report = TakeReport();
    lock.unlock();
    if (!stream.Write(report)) return;
  }
}

v1::AgentReport ServerLink::TakeReport() {
  v1::AgentReport report = head_;
  head_.clear_proposal();
  head_.clear_inventory();
  for (const int slot : std::exchange(unsent_slots_, {})) {
    v1::SlotReport& entry = *report.add_slots();
    entry.set_slot(slot);
    *entry.mutable_state() = slots_[slot];
  }
  unsent_ = false;
  if (std::exchange(acknowledge_, false)) {
    report.set_serial(++serial_);
    sent_at_[serial_] = MonotonicSeconds();
  }
  return report;
}

}  // namespace muster
