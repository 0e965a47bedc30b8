//! `keylane verify`.

pub async fn run(_: crate::cli::Verify, _json: bool) -> anyhow::Result<()> {
    anyhow::bail!("verify is not built yet")
}
