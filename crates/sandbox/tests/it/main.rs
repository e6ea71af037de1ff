//! The sandbox's parts, driven with the real kubectl and git.

#![cfg(test)]

mod control_plane;
mod git;
mod stand_in;
