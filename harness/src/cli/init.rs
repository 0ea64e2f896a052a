pub fn init(_: &super::arguments::Project) -> anyhow::Result<String> { anyhow::bail!("") }
