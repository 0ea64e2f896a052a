pub fn list(_: &super::arguments::List) -> anyhow::Result<String> { anyhow::bail!("") }
