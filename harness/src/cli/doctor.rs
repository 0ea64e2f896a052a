pub fn doctor(_: &super::arguments::Doctor) -> anyhow::Result<String> { anyhow::bail!("") }
