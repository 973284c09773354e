<!-- chDB's settings. Without a file of its own, it would load any config.xml in the user's working folder. -->
<clickhouse/>
