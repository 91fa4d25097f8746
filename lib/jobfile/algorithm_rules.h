// What an algorithm adds to a job file: keys, defaults and checks. Each is in NAME_keys.cpp.
#pragma once

#include <string>
#include <vector>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"
#include "lib/job/key_checker.h"

namespace rollq {

/// Any of the functions may be null.
struct AlgorithmRules {
  std::string name;
  /// A sentence for the manual.
  std::string summary;
  /// Whether it trains a critic of states beside the actor.
  bool critic = false;
  /// Keys or whole tables of every job that mean nothing to it, and so may not be stated. One of
  /// [model] counts for each policy's model too.
  std::vector<std::string> unused;
  /// Before the file is read.
  void (*defaults)(JobSettings& job) = nullptr;
  /// Adds its keys to [train]. Another algorithm may have a key of the same name.
  void (*describe)(SettingKeys& keys, JobSettings& job) = nullptr;
  /// Once the keys have been read: fills in what follows from others.
  void (*derive)(JobSettings& job, const SettingKeys& keys) = nullptr;
  void (*check)(const JobSettings& job, const KeyChecker& check) = nullptr;
  /// For each seat that it will train, as soon as that is known.
  void (*check_seat)(const JobSettings& job, const Seat& seat, const KeyChecker& check) = nullptr;
  /// Of its actor, if that is not a distribution.
  Readout (*readout)(const JobSettings& job) = nullptr;
};

const AlgorithmRules& rules_of(AlgorithmKind algorithm);

/// Both in the order of the enumerators.
std::vector<AlgorithmKind> all_algorithms();
std::vector<std::string> algorithm_names();

AlgorithmRules ppo_rules();
AlgorithmRules pg_rules();
AlgorithmRules impala_rules();
AlgorithmRules a3c_rules();
AlgorithmRules dqn_rules();
AlgorithmRules sac_rules();
AlgorithmRules bc_rules();
AlgorithmRules cql_rules();

}  // namespace rollq
