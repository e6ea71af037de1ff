//! `weir crds`.

pub fn run() -> anyhow::Result<()> {
    let documents: String =
        weir_api::crds().iter().map(|crd| format!("---\n{}", weir_yaml::to_yaml(crd))).collect();
    crate::terminal::print(&documents)
}
