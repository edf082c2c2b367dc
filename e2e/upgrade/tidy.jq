# Takes from kubectl's output what only describes the recording machine, and prints each short value on one line.

def anonymous:
  del(.metadata.managedFields)
  | if .kind == "Node" then
      del(.status.images) | .status.nodeInfo += {machineID: "", systemUUID: "", bootID: "", kernelVersion: "", osImage: ""}
    else . end;

def layout($indent):
  if (tojson | length) <= 160 then tojson
  elif type == "object" then
    "{\n" + ([to_entries[] | "\($indent) \(.key | tojson): \(.value | layout($indent + " "))"] | join(",\n")) + "\n\($indent)}"
  elif type == "array" then "[\n" + (map("\($indent) \(layout($indent + " "))") | join(",\n")) + "\n\($indent)]"
  else tojson
  end;

if .kind == "List" then .items | map(anonymous) elif .kind then [anonymous] else . end | layout("")
