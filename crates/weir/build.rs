//! Links `weir` at a fixed address on Linux, as Go links its programs. Relocating a program of this
//! size at each start takes longer than most builds of `weir kustomize`, and dirties its pages.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
