"""Every question that Strop answers and every action that it takes, one module a topic.

Commands, the JSON API, MCP and the dashboard are adapters over these functions. A module here must import without
numpy, Arrow, River, chDB or `strop_streams`, because remote commands use its requests and results in the light client.
"""
