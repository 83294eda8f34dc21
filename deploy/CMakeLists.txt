muster_library(plan plan muster_agent_plan muster_proto deps::yaml)
muster_library(launch launch muster_plan muster_agent muster_client)
