#!/bin/sh
# Runs trial 1 again. Arguments go to `rollq run`.
cd / &&
  exec rollq run "$@" -- sh -c 'echo m 0.33628549485001713; echo 8 > {dir}/n.txt'
