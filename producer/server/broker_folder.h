// What a broker keeps in its --dir: profiles to hand out, and under server/ what stays here.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/broker/profile.h"

namespace rollq {

/// As the user typed them. Empty where not given.
struct ListenFlags {
  std::string listen;
  std::string advertise;
  std::string websocket;
  std::string advertise_websocket;
  std::string cert;
  std::string key;
  std::string ca;

  bool operator==(const ListenFlags&) const = default;
};

struct Credentials {
  std::string name;
  std::string role;
  std::string password;
  /// For a leaf node to link up with, and not for a program.
  bool leaf = false;

  bool operator==(const Credentials&) const = default;
};

/// The truth, from which profiles and the server's configuration are written.
struct BrokerState {
  /// Counts the changes.
  std::int64_t revision = 0;
  ListenFlags flags;
  /// What clients and leaf nodes dial, and the authorities that they trust.
  std::string server;
  std::string websocket;
  std::string ca;
  std::vector<Credentials> credentials;
  /// In bytes; 0 until a start has chosen it.
  std::int64_t storage = 0;

  const Credentials* find(const std::string& name) const;
  Profile profile_of(const Credentials& holder) const;
};

/// The system releases it when its process ends, however that happens.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  void take() const;
  bool try_to_take() const;
  bool is_held_by_another() const;

 private:
  int file_;
};

class BrokerFolder {
 public:
  /// Makes the folder if need be. Both throw InputError.
  static BrokerFolder create(const std::string& path);
  static BrokerFolder open(const std::string& path);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path server_folder() const { return path_ / "server"; }
  /// Held by the broker while it runs, and by whoever changes the state.
  std::filesystem::path running_lock() const { return server_folder() / "running.lock"; }
  std::filesystem::path editing_lock() const { return server_folder() / "editing.lock"; }

  /// What its holder needs: a profile, or a leaf node's folder.
  std::filesystem::path handout(const Credentials& holder) const;

  /// At revision 0 before the first start. Throws InputError if it is damaged.
  BrokerState read() const;
  /// Saves it as the next revision, and writes every handout.
  void write(BrokerState& state) const;

  /// Adds credentials with a new password. Throws InputError if the name or its file is taken.
  Credentials add(BrokerState& state, const std::string& name, const std::string& role,
                  bool leaf) const;
  void remove_handout(const Credentials& holder) const;

  /// The last revision that the running server has put into force.
  std::int64_t applied() const;
  void set_applied(std::int64_t revision) const;

 private:
  explicit BrokerFolder(const std::string& path);

  std::filesystem::path state_file() const { return server_folder() / "state.json"; }
  void write_handout(const BrokerState& state, const Credentials& holder) const;

  std::filesystem::path path_;
};

}  // namespace rollq
