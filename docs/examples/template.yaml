# The README's handler without the CDK: `sam build && sam deploy --guided`.
Transform: AWS::Serverless-2016-10-31
Resources:
  LimiterTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: expiresAt, Enabled: true }

  LimiterSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: { PasswordLength: 64, ExcludePunctuation: true }

  Login:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: esbuild
      # The SDK is bundled too, minified and tree-shaken, for a quicker cold start.
      BuildProperties: { EntryPoints: [handler.ts], Minify: true, MainFields: "module,main" }
    Properties:
      Runtime: nodejs24.x
      Handler: handler.handler
      MemorySize: 512
      Timeout: 20
      Environment:
        Variables:
          LIMITER_TABLE_NAME: { Ref: LimiterTable }
          LIMITER_SECRET_ARN: { Ref: LimiterSecret }
      Policies:
        - Statement:
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: { Ref: LimiterSecret }
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: { Fn::GetAtt: [LimiterTable, Arn] }
            - Effect: Allow
              Action: dynamodb:UpdateItem
              Resource: { Fn::GetAtt: [LimiterTable, Arn] }
              # Counters only, so that the function cannot change the live policy.
              Condition: { ForAllValues:StringLike: { dynamodb:LeadingKeys: ["v1#*"] } }
            # For lockout.unlock() at a password reset. Leave it out of a function that has none.
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:DeleteItem]
              Resource: { Fn::GetAtt: [LimiterTable, Arn] }
              Condition: { ForAllValues:StringLike: { dynamodb:LeadingKeys: ["v1#*"] } }
      Events:
        Post: { Type: Api, Properties: { Method: post, Path: /login } }
