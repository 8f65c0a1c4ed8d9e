from spscore.render.spreadsheet import for_spreadsheet as for_spreadsheet  # FORWARD
