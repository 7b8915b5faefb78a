version: v2
lint:
  use: [STANDARD, COMMENTS]
  except:
    - SERVICE_SUFFIX # the service is `Admission`
breaking:
  use: [FILE]
