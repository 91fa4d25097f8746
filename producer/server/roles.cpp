#include "producer/server/roles.h"

#include <fmt/format.h>

#include "lib/broker/storage.h"

namespace rollq {
namespace {

using Streams = std::initializer_list<Stream>;

void allow_call(Permissions& permissions, std::string_view call, Streams streams,
                std::string_view rest = "") {
  for (const Stream& stream : streams) {
    permissions.publish.push_back(fmt::format("$JS.API.{}.{}{}", call, stream.name, rest));
  }
}

void allow_on_every_stream(Permissions& permissions, std::string_view call, const Names& names) {
  allow_call(permissions, call,
             {names.tasks, names.queues, names.inputs, names.results, names.jobs, names.events,
              names.blobs, names.files, names.commands, names.reports});
}

void allow_pulling(Permissions& permissions, const Stream& stream) {
  allow_call(permissions, "CONSUMER.MSG.NEXT", {stream}, ".*");
  permissions.publish.push_back(fmt::format("$JS.ACK.{}.>", stream.name));
  // Newer servers put a domain and an account first. Too long for another stream's old form.
  permissions.publish.push_back(fmt::format("$JS.ACK.*.*.{}.*.*.*.*.*.>", stream.name));
}

/// Behind a leaf node, a long list of subjects is read through a consumer.
void allow_listing(Permissions& permissions, const Stream& stream) {
  for (const char* call : {"CONSUMER.DURABLE.CREATE", "CONSUMER.MSG.NEXT", "CONSUMER.DELETE"}) {
    allow_call(permissions, call, {stream}, ".*");
  }
}

void allow_reporting(Permissions& permissions, const Names& names) {
  permissions.publish.push_back(names.reports.subject("*.*"));
  permissions.publish.push_back(names.report_notice("*"));
  allow_call(permissions, "DIRECT.GET", {names.reports});
}

void allow_dispatching(Permissions& permissions, const Names& names) {
  allow_reporting(permissions, names);
  permissions.publish.insert(permissions.publish.end(),
                             {names.commands.subject(">"), names.stop_notice("*")});
  permissions.subscribe.push_back(names.report_notice("*"));
  allow_call(permissions, "DIRECT.GET", {names.commands});
  allow_call(permissions, "STREAM.MSG.DELETE", {names.commands, names.reports});
  for (const char* call : {"CONSUMER.DURABLE.CREATE", "CONSUMER.INFO"}) {
    allow_call(permissions, call, {names.commands}, ".*");
  }
}

void allow_driving_studies(Permissions& permissions, const Names& names) {
  allow_dispatching(permissions, names);
  permissions.publish.insert(permissions.publish.end(),
                             {names.jobs.subject("study.*.*"), names.events.subject("study.*")});
}

/// To store jobs' files, draw on the reserve, and remove jobs and what is left without one.
void allow_keeping_house(Permissions& permissions, const Names& names) {
  permissions.publish.insert(
      permissions.publish.end(),
      {names.blobs.subject(">"), names.files.subject(">"), reserve_subjects(names)});
  allow_on_every_stream(permissions, "STREAM.CREATE", names);
  allow_on_every_stream(permissions, "STREAM.INFO", names);
  allow_call(permissions, "STREAM.MSG.DELETE", {names.blobs, names.files, names.events});
  allow_call(permissions, "DIRECT.GET",
             {names.queues, names.jobs, names.events, names.blobs, names.files});
  for (const Stream& stream : {names.jobs, names.events, names.blobs, names.files, names.reports}) {
    allow_listing(permissions, stream);
  }
}

/// These subjects are also all that crosses between the workers' account and the others'. A
/// worker's request gets one answer at most, so it pulls one message at a time.
Permissions of_worker(const Names& names) {
  Permissions allowed{
      .publish = {names.results.subject("*"), names.started("*"), names.presence("worker", "*")},
      .subscribe = {names.inbox(Party::worker) + ".>", names.roll_call(), names.queue_notice(),
                    names.work_notice("*"), names.withdrawal_notice(), names.stop_notice("*"),
                    names.drain_notice("*")}};
  allow_call(allowed, "STREAM.INFO", {names.queues, names.commands});
  allow_call(allowed, "DIRECT.GET", {names.queues, names.inputs, names.files});
  allow_pulling(allowed, names.tasks);
  allow_pulling(allowed, names.commands);
  allow_call(allowed, "CONSUMER.INFO", {names.commands}, ".*");
  allow_reporting(allowed, names);
  return allowed;
}

Permissions of_learner(const Names& names) {
  Permissions allowed{
      .publish = {names.tasks.subject(">"), names.queues.subject("*"), names.inputs.subject(">"),
                  names.jobs.subject("status.*"), names.events.subject("*"),
                  names.presence("learner", "*"), names.roll_call(), names.queue_notice(),
                  names.withdrawal_notice(), names.job_notice("*")},
      .subscribe = {names.inbox(Party::learner) + ".>", names.started("*"),
                    names.presence("*", "*"), names.roll_call(), names.job_notice("*")}};
  allow_keeping_house(allowed, names);
  allow_on_every_stream(allowed, "STREAM.PURGE", names);
  allow_listing(allowed, names.inputs);
  for (const char* call : {"CONSUMER.DURABLE.CREATE", "CONSUMER.DELETE", "CONSUMER.INFO"}) {
    allow_call(allowed, call, {names.tasks, names.results}, ".*");
  }
  allow_pulling(allowed, names.results);
  allow_driving_studies(allowed, names);
  return allowed;
}

Permissions of_submitter(const Names& names) {
  Permissions allowed{
      .publish = {names.jobs.subject("spec.*"), names.jobs.subject("cancel.*"),
                  names.jobs.subject("fetched.*"), names.roll_call(), names.queue_notice(),
                  names.job_notice("*"), names.drain_notice("*")},
      .subscribe = {names.inbox(Party::submitter) + ".>", names.presence("*", "*"),
                    names.job_notice("*")}};
  allow_keeping_house(allowed, names);
  allow_call(allowed, "CONSUMER.INFO", {names.tasks}, ".*");
  allow_call(allowed, "STREAM.PURGE",
             {names.jobs, names.events, names.blobs, names.files, names.reports});
  allow_driving_studies(allowed, names);
  return allowed;
}

}  // namespace

std::optional<Permissions> permissions_of(const std::string& role, const Names& names) {
  if (role == "admin") return std::nullopt;
  Permissions allowed = role == "submitter" ? of_submitter(names)
                        : role == "learner" ? of_learner(names)
                                            : of_worker(names);
  allowed.publish.emplace_back("$JS.API.INFO");
  return allowed;
}

}  // namespace rollq
